#include "core/probes/reclaim.h"

#include <stdlib.h>

#include "core/probes/counters.h"
#include "core/probes/hooks.h"

struct probe *retired_probes;
static struct module_hooks *retired_groups;

void probe_free(struct probe *probe)
{
	counter_set_release(probe);
	for (struct module_hooks *group; (group = probe->groups); free(group))
		probe->groups = group->next;
	target_free(&probe->target);
	free(probe);
}

void probe_retire(struct probe *probe)
{
	probe->next = retired_probes;
	retired_probes = probe;
}

void group_retire(struct module_hooks *group)
{
	group->next_retired = retired_groups;
	retired_groups = group;
}

void free_retired(void)
{
	struct site_set sites = {0};

	if (!retired_probes && !retired_groups)
		return;
	for (const struct module_hooks *group = retired_groups; group; group = group->next_retired)
		group_add_sites(group, &sites);
	for (const struct probe *probe = retired_probes; probe; probe = probe->next)
		probe_add_sites(probe, &sites);
	if (!threads_wait(&sites, 0))
		return;
	for (struct module_hooks *group; (group = retired_groups); free(group))
		retired_groups = group->next_retired;
	for (struct probe *probe; (probe = retired_probes); probe_free(probe))
		retired_probes = probe->next;
}
