/* Frees what was unlinked when no detach is there to wait for it: each operation frees what no thread can still see. */
#include <stdlib.h>

#include "core/attach.h"
#include "core/error.h"
#include "core/group.h"

static struct probe *retired_probes;
static struct group *retired_groups;

/* Probes that fetch their arrays in the same way share a set. Set 0 is the library's own counts. */
static struct {
	uint64_t *(*fetch)(void *data);
	void *data;
	size_t users;
} counter_sets[COUNTER_SETS];

int counter_set_take(struct probe *probe)
{
	unsigned chosen = 0;

	for (unsigned set = COUNTER_SETS - 1; set; set--) {
		bool used = counter_sets[set].users;

		if (used ? counter_sets[set].fetch == probe->opts.thread_counters &&
				    counter_sets[set].data == probe->opts.counters_data
			 : !chosen || !counter_sets[chosen].users)
			chosen = set;
	}
	if (!chosen)
		return fail(ENOMEM, "at most %d different thread_counters can be attached at a time", COUNTER_SETS - 1);
	counter_sets[chosen].fetch = probe->opts.thread_counters;
	counter_sets[chosen].data = probe->opts.counters_data;
	counter_sets[chosen].users++;
	probe->counter_set = chosen;
	return 0;
}

void probe_free(struct probe *probe)
{
	if (probe->counter_set && !--counter_sets[probe->counter_set].users)
		threads_drop_counters(probe->counter_set);
	for (struct group *group; (group = probe->groups); free(group))
		probe->groups = group->next;
	target_free(&probe->target);
	free(probe);
}

void probe_retire(struct probe *probe)
{
	probe->next = retired_probes;
	retired_probes = probe;
}

void group_retire(struct group *group)
{
	group->next_retired = retired_groups;
	retired_groups = group;
}

void free_retired(void)
{
	struct site_set sites = {0};

	if (!retired_probes && !retired_groups)
		return;
	for (const struct group *group = retired_groups; group; group = group->next_retired)
		group_add_sites(group, &sites);
	for (const struct probe *probe = retired_probes; probe; probe = probe->next)
		probe_add_sites(probe, &sites);
	if (!threads_wait(&sites, 0))
		return;
	for (struct group *group; (group = retired_groups); free(group))
		retired_groups = group->next_retired;
	for (struct probe *probe; (probe = retired_probes); probe_free(probe))
		retired_probes = probe->next;
}
