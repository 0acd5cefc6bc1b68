#include "heap/ledger.h"

#define ACCOUNT_MASK ((1 << ACCOUNT_BITS) - 1)
#define PREFETCH_AHEAD 12 /* events */

/* The block that a thread last gave to realloc, in case that fails. */
struct resized {
	uint64_t address, block;
};

/* From 1; or 0 if there is no room. */
static uint32_t account_number(struct ledger *ledger, shared_offset stack)
{
	uint64_t *number = stack ? hash_map_put(&ledger->account_numbers, stack) : NULL;
	size_t count = VEC_COUNT(&ledger->accounts, struct account);

	if (number && !*number && count < ACCOUNT_MASK &&
	    vec_append(&ledger->accounts, &(struct account){.stack = stack}, sizeof(struct account)))
		*number = count + 1;
	return number ? *number : 0;
}

/* An account that has not changed since the peak still holds its share. So a new peak costs no pass over them all. */
uint64_t ledger_peak_share(const struct ledger *ledger, const struct account *account)
{
	return account->peak_seen == ledger->peaks ? account->peak_bytes : account->live_bytes;
}

static struct account *account_to_change(struct ledger *ledger, uint64_t block)
{
	struct account *account = VEC_AT(&ledger->accounts, struct account, (block & ACCOUNT_MASK) - 1);

	account->peak_bytes = ledger_peak_share(ledger, account);
	account->peak_seen = ledger->peaks;
	return account;
}

static void release(struct ledger *ledger, uint64_t block)
{
	struct account *account = block ? account_to_change(ledger, block) : NULL;

	if (!account)
		return;
	account->live_blocks--;
	account->live_bytes -= block >> ACCOUNT_BITS;
	ledger->live_bytes -= block >> ACCOUNT_BITS;
}

/* A block that is handed out again was given back in some way, as when an arena is reset. */
static struct account *hold(struct ledger *ledger, uint64_t address, uint64_t block)
{
	uint64_t *place = hash_map_put(&ledger->blocks, address);
	struct account *account;

	if (!place) {
		ledger->dropped++;
		return NULL;
	}
	release(ledger, *place);
	*place = block;
	account = account_to_change(ledger, block);
	account->live_blocks++;
	account->live_bytes += block >> ACCOUNT_BITS;
	ledger->live_bytes += block >> ACCOUNT_BITS;
	if (ledger->live_bytes > ledger->peak_bytes) {
		ledger->peak_bytes = ledger->live_bytes;
		ledger->peaks++;
	}
	return account;
}

static void allocate(struct ledger *ledger, const struct heap_event *event)
{
	uint32_t number = account_number(ledger, event->origin);
	struct account *account;

	if (event->kind == HEAP_ALLOCATED_OR_KNOWN && hash_map_get(&ledger->blocks, event->address))
		return;
	if (!number || event->size > BLOCK_BYTES_MAX) {
		ledger->dropped++;
		return;
	}
	account = hold(ledger, event->address, event->size << ACCOUNT_BITS | number);
	if (account) {
		account->allocations++;
		account->bytes += event->size;
	}
}

/* A resize that a wrapper tries again finds its block set aside already. */
static void resize(struct ledger *ledger, const struct heap_event *event)
{
	uint64_t *number = hash_map_put(&ledger->resizer_numbers, (uint64_t)event->origin + 1), block;
	struct resized *last;

	if (number && !*number && VEC_PUSH(&ledger->resized, struct resized))
		*number = VEC_COUNT(&ledger->resized, struct resized);
	if (!number || !*number) {
		ledger->dropped++;
		return;
	}
	last = VEC_AT(&ledger->resized, struct resized, *number - 1);
	if (event->kind == HEAP_RESIZING) {
		block = hash_map_remove(&ledger->blocks, event->address);
		release(ledger, block);
		if (block)
			*last = (struct resized){event->address, block};
	} else if (last->address == event->address) {
		hold(ledger, last->address, last->block);
		last->address = 0;
	}
}

/* A block that is not known came before the session, or from the parent of a fork. */
static void enter(struct ledger *ledger, const struct heap_event *event)
{
	ledger->entered++;
	if (!event->address)
		ledger->dropped++;
	else if (event->kind == HEAP_ALLOCATED || event->kind == HEAP_ALLOCATED_OR_KNOWN)
		allocate(ledger, event);
	else if (event->kind == HEAP_FREED)
		release(ledger, hash_map_remove(&ledger->blocks, event->address));
	else
		resize(ledger, event);
}

/* Once all the events before it have been entered, as with one thread they always have, an event need not wait. */
void ledger_take(struct ledger *ledger, const struct heap_event *events, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct heap_event *event = &events[i];

		hash_map_prefetch(&ledger->blocks, events[MIN(i + PREFETCH_AHEAD, count - 1)].address);
		ledger->newest = MAX(ledger->newest, event->number);
		if (event->number == ledger->entered + 1)
			enter(ledger, event);
		else
			ledger->dropped += !vec_append(&ledger->waiting, event, sizeof *event);
	}
}

static int by_number(const void *a, const void *b)
{
	return COMPARE(((const struct heap_event *)a)->number, ((const struct heap_event *)b)->number);
}

/*
 * An event that led to another was in its ring before the other got its number. So once a number has been seen, one
 * more round brings all that led to the events up to it. A missing number is not waited for: its thread may be stopped
 * or dead, and nothing that has come depends on it.
 */
void ledger_end_round(struct ledger *ledger, bool is_last)
{
	struct heap_event *events = ledger->waiting.data;
	size_t count = VEC_COUNT(&ledger->waiting, struct heap_event), done = 0;

	ledger->dropped += !vec_sort(&ledger->waiting, sizeof *events, by_number);
	for (; done < count; done++) {
		if (!is_last && events[done].number > MAX(ledger->settled, ledger->entered + 1))
			break;
		hash_map_prefetch(&ledger->blocks, events[MIN(done + PREFETCH_AHEAD, count - 1)].address);
		enter(ledger, &events[done]);
	}
	if (done)
		memmove(events, events + done, (count - done) * sizeof *events);
	ledger->waiting.size -= done * sizeof *events;
	ledger->settled = ledger->newest;
}

void ledger_forget_blocks(struct ledger *ledger)
{
	vec_free(&ledger->waiting);
	hash_map_free(&ledger->account_numbers);
	hash_map_free(&ledger->blocks);
	hash_map_free(&ledger->resizer_numbers);
	vec_free(&ledger->resized);
}

void ledger_free(struct ledger *ledger)
{
	ledger_forget_blocks(ledger);
	vec_free(&ledger->accounts);
}
