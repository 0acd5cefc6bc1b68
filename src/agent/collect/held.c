#include "agent/collect/held.h"

#include "core/hit/hit_memory.h"

#define SMALLEST_BITS 6
#define HELD_BYTES_MAX (UINT64_C(512) << 20) /* in a process */

static uint64_t taken_bytes;

/* A signal's hit may be making them too. */
static OUT_OF_LINE struct holdings *make_holdings(struct thread *block)
{
	struct holdings *holdings = hit_memory_take(sizeof *holdings);

	if (holdings)
		SWAP_IF(block->holdings, &(struct holdings *){NULL}, holdings);
	return block->holdings;
}

static struct holdings *holdings_of(struct thread *block)
{
	return __builtin_expect(block->holdings != NULL, 1) ? block->holdings : make_holdings(block);
}

/* The one whose handler is running, so no signal comes between its steps. */
static struct thread *running_block(void)
{
	struct thread *outermost = running_thread(), *block = outermost;

	while (__builtin_expect(block->cells != outermost->cells_in_use, 0))
		block = block->inner;
	return block;
}

static OUT_OF_LINE struct held *refill(struct holdings *holdings, unsigned size_class)
{
	struct held *piece = __atomic_exchange_n(&holdings->returned[size_class], NULL, __ATOMIC_ACQUIRE);
	size_t size = (size_t)1 << (size_class + SMALLEST_BITS);

	if (piece || LOAD(taken_bytes) + size > HELD_BYTES_MAX)
		return piece;
	ADD(taken_bytes, size);
	piece = hit_memory_take(size);
	if (piece)
		*piece = (struct held){NULL, holdings, size_class};
	return piece;
}

static ALWAYS_INLINE void *take(size_t size)
{
	unsigned size_class = 64 - SMALLEST_BITS - __builtin_clzll((size - 1) | ((1 << SMALLEST_BITS) - 1));
	struct holdings *holdings = size_class < HELD_CLASSES ? holdings_of(running_block()) : NULL;
	struct held *piece = holdings ? holdings->free[size_class] : NULL;

	if (__builtin_expect(!piece, 0) && holdings)
		piece = refill(holdings, size_class);
	if (!piece)
		return NULL;
	holdings->free[size_class] = piece->next_free;
	COMPILER_BARRIER();
	piece->uses++;
	return piece;
}

void *held_try(size_t size)
{
	return take(size);
}

void *held_take(const struct collector *collector, size_t size)
{
	void *piece = take(size);

	if (!piece)
		count_dropped(collector);
	return piece;
}

void held_return(struct held *piece)
{
	struct held **list = &piece->owner->returned[piece->size_class];

	piece->next_free = LOAD(*list);
	while (!SWAP_IF(*list, &piece->next_free, piece))
		;
}

void held_release(struct held *piece)
{
	struct holdings *holdings = running_block()->holdings;

	if (piece->owner != holdings) {
		held_return(piece);
		return;
	}
	piece->next_free = holdings->free[piece->size_class];
	COMPILER_BARRIER();
	holdings->free[piece->size_class] = piece;
}

/* Returns an array by collector, or NULL. */
static struct open_targets *own_targets(void)
{
	struct goroutine *goroutine = own_goroutine();
	struct holdings *holdings = goroutine ? NULL : holdings_of(running_thread());

	if (goroutine && !goroutine->targets)
		goroutine->targets = hit_memory_take(COLLECTORS_MAX * sizeof *goroutine->targets);
	return goroutine ? goroutine->targets : holdings ? holdings->open : NULL;
}

struct open_targets *open_targets_find(const struct collector *collector)
{
	struct open_targets *all = own_targets(), *open = all ? &all[collector->index] : NULL;

	if (!open)
		count_dropped(collector);
	if (!open || open->token == collector->link.settings.token)
		return open;
	open->under = NULL;
	open->start = 0;
	COMPILER_BARRIER();
	open->token = collector->link.settings.token;
	return open;
}
