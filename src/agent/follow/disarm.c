#include "agent/follow/disarm.h"

#include <stdlib.h>

#include "agent/collect/writer.h"
#include "agent/engine/ask.h"
#include "agent/engine/process_state.h"
#include "agent/go/go_exits.h"
#include "agent/groups/open_starts.h"
#include "core/hit/grace_period.h"
#include "core/hit/open_calls.h"
#include "core/hit/thread_storage.h"
#include "core/probes/guard_heir.h"
#include "core/probes/probe.h"
#include "core/probes/reclaim.h"

#define DISARM_SECONDS 2

static bool has_open_calls(void)
{
	for (const struct thread *thread = LOAD(threads); thread; thread = thread->next)
		if (calls_any(thread) && !thread_is_dead(thread))
			return true;
	return false;
}

/* A handler takes no lock of the program's, so it can be waited for with ours held. */
int collector_disarm(struct collector *collector)
{
	struct site_set sites;
	int error = 0;

	collector->is_armed = collector->watches_loader = false;
	VEC_EACH(&collector->probes, struct probe *, probe) {
		if (*probe && !error) {
			heir_inherit(*probe, NULL);
			error = probe_remove_and_retire(*probe);
		}
		if (!error)
			*probe = NULL;
	}
	if (ARCH_PROBES_GO && !error)
		error = go_exits_detach(collector);
	memset(&sites, 0xff, sizeof sites);
	if (!error && !threads_wait(&sites, DISARM_SECONDS))
		return fail(ETIMEDOUT, "a handler is still running");
	return error || has_open_calls() ? error : heir_detach();
}

/* A detour that counts is not waited for. */
static void find_count_tables(const struct collector *collector, uintptr_t *low, uintptr_t *high)
{
	for (const struct thread *thread = LOAD(threads); thread && collector->method->counts_in_detour;
	     thread = thread->next) {
		const struct lane *lane = ((const struct writer *)thread_cells(&thread->hot))[collector->index].lane;

		for (size_t i = 0; lane && i < SEGMENTS; i++) {
			uintptr_t table = (uintptr_t)link_at(&collector->link, lane->tables[i]);

			if (lane->tables[i] && collector->segments[i].slots) {
				*low = MIN(*low, table);
				*high = MAX(*high, table + collector->segments[i].slots * sizeof(uint64_t));
			}
		}
	}
}

static void free_points(const struct collector_segment *segment)
{
	for (struct point *point = segment->points; point && point < segment->points + segment->slots; point++)
		for (struct point *other; (other = point->other); free(other))
			point->other = other->other;
	free(segment->points);
}

bool collector_close(struct collector *collector)
{
	uintptr_t low = UINTPTR_MAX, high = 0;

	__atomic_store_n(&collector->is_open, false, __ATOMIC_SEQ_CST);
	free_retired();
	if (retired_probes || __atomic_load_n(&process_state->channel_users, __ATOMIC_SEQ_CST)) {
		STORE(collector->is_open, true);
		return false;
	}
	find_count_tables(collector, &low, &high);
	writers_forget(collector);
	starts_forget(collector);
	process_state->common_lanes[collector->index] = 0;
	process_state->hazards[collector->index] = 0;
	if (engine_link == &collector->link)
		engine_link = NULL;
	link_close(&collector->link, low, high);
	for (size_t i = 0; i < SEGMENTS; i++) {
		free_points(&collector->segments[i]);
		process_state->call_numbers[collector->index][i] = 0;
	}
	VEC_EACH(&collector->questions.entries, const struct hash_map_entry, entry)
		free((void *)entry->value);
	hash_map_free(&collector->questions);
	vec_free(&collector->probes);
	free(collector->frame_modules);
	*collector = (struct collector){0};
	return true;
}
