#include "report/views/heap_totals.h"

#include <errno.h>
#include <stdlib.h>

#include "heap/ledger.h"
#include "report/named_stacks.h"

struct process_heap {
	struct process_heap *next;
	const struct channel *channel; /* until the end of the round in which its last lane ends */
	uint64_t channel_inode;
	struct process_id owner;
	size_t lanes;
	size_t named; /* accounts */
	struct ledger ledger;
};

struct heap_totals {
	struct process_heap *running;
	struct profile ended, peak; /* only samples: of the processes that have ended, and of the highest peak */
	uint64_t peak_bytes;
	size_t ended_count;
	struct hash_map last_leaked; /* by stack: its bytes at the last report */
};

static struct heap_totals *totals_of(struct reporter *reporter)
{
	if (!reporter->heap)
		reporter->heap = calloc(1, sizeof *reporter->heap);
	if (!reporter->heap)
		reporter->out.error = ENOMEM;
	return reporter->heap;
}

static struct process_heap *join(struct heap_totals *totals, const struct lane_reader *reader)
{
	struct process_heap *heap = totals->running;

	while (heap && (heap->channel_inode != reader->channel->inode || !same_process(heap->owner, reader->owner)))
		heap = heap->next;
	if (!heap && (heap = malloc(sizeof *heap))) {
		*heap = (struct process_heap){totals->running, reader->channel, reader->channel->inode, reader->owner};
		totals->running = heap;
	}
	if (heap)
		heap->lanes++;
	return heap;
}

void heap_take(struct reporter *reporter, struct lane_reader *reader)
{
	size_t count = VEC_COUNT(&reporter->taken, struct heap_event);

	if (!reader->heap && totals_of(reporter))
		reader->heap = join(reporter->heap, reader);
	if (reader->heap)
		ledger_take(&reader->heap->ledger, reporter->taken.data, count);
	else
		reporter->dropped += count;
}

/* It is put off until a report or the end, since the program would have to wait while DWARF is read. */
static void name_accounts(struct reporter *reporter, struct process_heap *heap)
{
	for (; heap->named < VEC_COUNT(&heap->ledger.accounts, struct account); heap->named++) {
		struct account *account = VEC_AT(&heap->ledger.accounts, struct account, heap->named);
		struct stored_stack stack;

		if (stored_stack_read(heap->channel, reporter->catalog, account->stack, &stack))
			account->named_stack = named_stack(reporter, &stack);
	}
}

void heap_end_lane(struct reporter *reporter, struct lane_reader *reader)
{
	(void)reporter;
	if (!reader->heap || !reader->has_ended)
		return;
	reader->heap->lanes--;
	reader->heap = NULL;
}

static void add_ledger(struct heap_totals *totals, const struct ledger *ledger, struct profile *profile)
{
	bool is_highest = ledger->peak_bytes > totals->peak_bytes;

	if (is_highest) {
		totals->peak_bytes = ledger->peak_bytes;
		profile_clear_samples(&totals->peak);
	}
	VEC_EACH(&ledger->accounts, const struct account, account) {
		int64_t *values = profile_values(profile, account->named_stack);
		uint64_t share = is_highest ? ledger_peak_share(ledger, account) : 0;

		profile_add_to(&values[ALLOCATIONS], account->allocations);
		profile_add_to(&values[BYTES], account->bytes);
		profile_add_to(&values[LEAKED_ALLOCATIONS], account->live_blocks);
		profile_add_to(&values[LEAKED_BYTES], account->live_bytes);
		if (share)
			profile_add_to(&profile_values(&totals->peak, account->named_stack)[PEAK_BYTES], share);
	}
}

static void settle(struct reporter *reporter, struct ledger *ledger, bool is_last)
{
	ledger_end_round(ledger, is_last);
	reporter->dropped += ledger->dropped;
	ledger->dropped = 0;
}

/* All the lanes of a process end within one round. */
void heap_end_round(struct reporter *reporter)
{
	struct heap_totals *totals = reporter->heap;

	for (struct process_heap **link = totals ? &totals->running : NULL, *heap; link && (heap = *link);) {
		settle(reporter, &heap->ledger, !heap->lanes || reporter->is_finishing);
		if (heap->lanes) {
			link = &heap->next;
			continue;
		}
		ledger_forget_blocks(&heap->ledger);
		name_accounts(reporter, heap);
		add_ledger(totals, &heap->ledger, &totals->ended);
		totals->ended_count += heap->ledger.accounts.size > 0;
		*link = heap->next;
		ledger_free(&heap->ledger);
		free(heap);
	}
}

static void add_samples(const struct profile *from, struct profile *to)
{
	to->error = to->error ?: from->error;
	VEC_EACH(&from->samples, const struct sample, sample) {
		int64_t *values = profile_values(to, sample->stack);

		for (size_t i = 0; i < HEAP_VALUES; i++)
			profile_add_to(&values[i], sample->values[i]);
	}
}

static void note_growth(struct heap_totals *totals, struct profile *profile)
{
	VEC_EACH(&profile->samples, struct sample, sample) {
		uint64_t *last = hash_map_put(&totals->last_leaked, (uint64_t)sample->stack + 1);

		if (!last) {
			profile->error = ENOMEM;
			return;
		}
		sample->values[GROWN_BYTES] = (int64_t)(sample->values[LEAKED_BYTES] - *last);
		*last = sample->values[LEAKED_BYTES];
	}
}

size_t heap_add_up(struct reporter *reporter)
{
	struct heap_totals *totals = totals_of(reporter);
	struct profile *profile = &reporter->profile;
	size_t count;

	profile_clear_samples(profile);
	if (!totals)
		return 0;
	heap_end_round(reporter);
	count = totals->ended_count;
	add_samples(&totals->ended, profile);
	for (struct process_heap *heap = totals->running; heap; heap = heap->next) {
		name_accounts(reporter, heap);
		add_ledger(totals, &heap->ledger, profile);
		count += heap->ledger.accounts.size > 0;
	}
	add_samples(&totals->peak, profile);
	if (reporter->options->interval_ns)
		note_growth(totals, profile);
	return count;
}

void heap_release(struct reporter *reporter)
{
	struct heap_totals *totals = reporter->heap;

	if (!totals)
		return;
	for (struct process_heap *heap; (heap = totals->running); free(heap)) {
		totals->running = heap->next;
		ledger_free(&heap->ledger);
	}
	profile_free(&totals->ended);
	profile_free(&totals->peak);
	hash_map_free(&totals->last_leaked);
	free(totals);
	reporter->heap = NULL;
}
