/*
 * A slot is one word: a start's address, some bits of its hash, and the count of its memory's uses. That memory is
 * never unmapped, so a start may be compared while another thread takes it. The slot has changed by then, and the swap
 * fails.
 */
#include "agent/groups/open_starts.h"

#include "agent/collect/under.h"
#include "agent/engine/process_state.h"
#include "base/sparse_memory.h"
#include "core/hit/hit_memory.h"

#define NESTING_MAX 4096 /* so many are kept at least, and twice as many at most */
#define USES_BITS 12
#define TAG_BITS 10
#define ADDRESS_SHIFT 16 /* an address has 48 bits, of which the low 6 are zeros */
#define ROOT_BITS 8
#define BRANCH_BITS 3
#define SLOTS 7

/* What does not fit goes on to the next level, by the next bits of its hash. */
struct start_bucket {
	uint64_t slots[SLOTS];
	struct start_bucket *below;
};

static struct start *start_in(uint64_t slot)
{
	return (struct start *)(slot >> (USES_BITS + TAG_BITS) << (USES_BITS + TAG_BITS - ADDRESS_SHIFT));
}

static uint64_t tag_of(uint64_t word)
{
	return word >> USES_BITS & ((1 << TAG_BITS) - 1);
}

static uint64_t slot_for(const struct start *start)
{
	return (uintptr_t)start << ADDRESS_SHIFT | tag_of(start->hash) << USES_BITS |
	       (start->held.uses & ((1 << USES_BITS) - 1));
}

static uint64_t hash_of(const struct put_value *match)
{
	uint64_t hash = match->is_text ? hash_bytes(HASH_SEED, match + 1, match->size) : match->bits;

	hash *= UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 32;
}

static bool has_value(const struct start *start, uint64_t hash, const struct put_value *match)
{
	const struct put_value *own;

	if (start->hash != hash)
		return false;
	own = (const void *)((const char *)start + start->match_at);
	if (own->is_text != match->is_text || own->size != match->size)
		return false;
	return match->is_text ? memcmp(own + 1, match + 1, match->size) == 0 : own->bits == match->bits;
}

static void drop_from(uint64_t slot)
{
	for (struct start *start; (start = start_in(slot));) {
		slot = start->older;
		if (start->call.values)
			held_return(&start->call.values->held);
		held_return(&start->held);
	}
}

/* For a row of starts that no slot leads to. Those that it gives up stay unfinished. */
static void drop_oldest(struct start *start)
{
	for (uint32_t depth = NESTING_MAX; (start->depth = depth) > 1 && start->older; depth--)
		start = start_in(start->older);
	drop_from(start->older);
	start->older = 0;
}

/* Returns NULL if there is none, and none can be made. */
static struct start_bucket *level_at(struct start_bucket **place, unsigned bits, bool makes)
{
	if (!LOAD(*place) && makes)
		SWAP_IF(*place, &(struct start_bucket *){NULL}, hit_memory_take(sizeof(struct start_bucket) << bits));
	return LOAD(*place);
}

/* The slot that has this value, or with NULL an empty one. Sets *seen to what it held. */
static uint64_t *find_slot(const struct collector *collector, uint64_t hash, const struct put_value *match,
			   uint64_t *seen)
{
	struct start_bucket **place = &process_state->open_starts[collector->index], *bucket;
	uint64_t left = hash;

	for (unsigned bits = ROOT_BITS; (bucket = level_at(place, bits, !match)); left <<= bits, bits = BRANCH_BITS) {
		bucket += left >> (64 - bits);
		for (uint64_t *slot = bucket->slots; slot < bucket->slots + SLOTS;) {
			*seen = LOAD(*slot);
			if (!match && !*seen)
				return slot;
			if (match && *seen && tag_of(*seen) == tag_of(hash) && has_value(start_in(*seen), hash, match))
				return slot;
			slot += LOAD(*slot) == *seen;
		}
		place = &bucket->below;
	}
	return NULL;
}

static bool add_to_table(const struct collector *collector, struct start *start, const struct put_value *match)
{
	uint64_t seen, *slot;

	while ((slot = find_slot(collector, start->hash, match, &seen))) {
		bool is_too_deep = start_in(seen)->depth >= 2 * NESTING_MAX;

		start->older = seen;
		start->depth = start_in(seen)->depth + 1;
		if (SWAP_IF(*slot, &seen, is_too_deep ? 0 : slot_for(start))) {
			if (!is_too_deep)
				return true;
			drop_oldest(start);
			break;
		}
		start->older = 0;
		start->depth = 1;
	}
	while ((slot = find_slot(collector, start->hash, NULL, &seen)))
		if (SWAP_IF(*slot, &seen, slot_for(start)))
			return true;
	count_dropped(collector);
	drop_from(slot_for(start));
	return false;
}

void starts_drop(struct open_targets *open)
{
	drop_from(__atomic_exchange_n(&open->start, 0, __ATOMIC_RELAXED));
}

/* What a thread that has exited, or the parent of a fork, has left there is not this thread's to end. */
static uint64_t *own_slot(const struct point *point)
{
	struct open_targets *open = open_targets_of(point);
	const struct start *newest = open ? start_in(LOAD(open->start)) : NULL;

	if (newest && newest->tid != cached_tid() && !own_goroutine())
		starts_drop(open);
	return open ? &open->start : NULL;
}

/* With cgo, a start belongs to the goroutine that has called C, or with `is_threads` to none. */
static OUT_OF_LINE uint64_t *slot_with_cgo(const struct point *point, bool is_threads)
{
	struct thread *thread = running_thread();
	struct goroutine *running = thread->goroutine;
	uint64_t *slot;

	STORE(thread->goroutine, is_threads ? NULL : running ?: goroutine_calling_c());
	slot = own_slot(point);
	STORE(thread->goroutine, running);
	return slot;
}

static uint64_t *slot_for_start(const struct point *point)
{
	return __builtin_expect(!goroutine_calling_c, 1) ? own_slot(point) : slot_with_cgo(point, false);
}

/* A thread of C's has starts of its own, which a call of Go may end. */
static uint64_t *slot_for_end(const struct point *point)
{
	uint64_t *slot = slot_for_start(point);

	return __builtin_expect(!goroutine_calling_c, 1) || (slot && LOAD(*slot)) ? slot : slot_with_cgo(point, true);
}

/* A signal handler may come in between, and may end the starts of the code that it interrupts. */
static void add_to_thread(uint64_t *slot, struct start *start)
{
	uint64_t seen = LOAD(*slot);
	bool is_too_deep;

	do {
		start->older = seen;
		start->depth = 1 + (seen ? start_in(seen)->depth : 0);
		is_too_deep = start->depth > 2 * NESTING_MAX;
	} while (!SWAP_IF(*slot, &seen, is_too_deep ? 0 : slot_for(start)));
	if (is_too_deep) {
		drop_oldest(start);
		drop_from(__atomic_exchange_n(slot, slot_for(start), __ATOMIC_ACQ_REL));
	}
}

bool start_add(const struct point *point, struct asked_call *call, const struct put_value *match)
{
	size_t call_size = asked_call_size(point->question->saved_count);
	size_t match_at = offsetof(struct start, call) + call_size;
	size_t match_size = match ? (const char *)next_put_value(match) - (const char *)match : 0;
	uint64_t *slot = match ? NULL : slot_for_start(point);
	struct start *start;

	/* A rejected start is there only to keep its end from an older one. */
	if (!match && (!slot || (!call && !*slot)))
		return slot;
	start = held_take(point->collector, match_at + match_size);
	if (!start)
		return false;
	start->older = 0;
	start->depth = 1;
	start->tid = cached_tid();
	start->point = call ? point : NULL;
	start->call.values = NULL;
	if (call) {
		copy_words(&start->call, call, call_size);
		call->values = NULL;
	}
	if (!match) {
		add_to_thread(slot, start);
		return true;
	}
	start->match_at = match_at;
	copy_words((char *)start + match_at, match, match_size);
	start->hash = hash_of(match);
	return add_to_table(point->collector, start, match);
}

struct start *start_take(const struct point *point, const struct put_value *match)
{
	uint64_t seen, *slot;

	if (!match) {
		slot = slot_for_end(point);
		seen = slot ? LOAD(*slot) : 0;
		while (seen && !SWAP_IF(*slot, &seen, start_in(seen)->older))
			;
		return start_in(seen);
	}
	for (uint64_t hash = hash_of(match); (slot = find_slot(point->collector, hash, match, &seen));)
		if (SWAP_IF(*slot, &seen, start_in(seen)->older))
			return start_in(seen);
	return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): a level for every few bits of a hash */
static void empty_level(struct start_bucket *level, unsigned bits)
{
	for (struct start_bucket *bucket = level; level && bucket < level + (1 << bits); bucket++) {
		for (size_t i = 0; i < SLOTS; i++) {
			drop_from(bucket->slots[i]);
			bucket->slots[i] = 0;
		}
		empty_level(bucket->below, BRANCH_BITS);
	}
}

void starts_forget(const struct collector *collector)
{
	empty_level(process_state->open_starts[collector->index], ROOT_BITS);
	for (const struct thread *thread = LOAD(threads); thread; thread = thread->next) {
		struct open_targets *open = thread->holdings ? &thread->holdings->open[collector->index] : NULL;

		if (open && open->token == collector->link.settings.token)
			starts_drop(open);
	}
}
