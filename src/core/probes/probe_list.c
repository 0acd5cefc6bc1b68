#include "core/probes/probe_list.h"

#include "base/hash_map.h"
#include "core/process/error.h"

struct probe *probes;
bool probes_changed, probes_all_off;
size_t pending_probes;

static struct probe **probes_end = &probes;
static struct hash_map attached; /* by address, to tell a stale pointer */

bool probe_is_attached(const struct probe *probe)
{
	return hash_map_get(&attached, (uintptr_t)probe);
}

int probe_list_reserve(const struct probe *probe)
{
	return hash_map_put(&attached, (uintptr_t)probe) ? 0 : out_of_memory();
}

static void set_attached(const struct probe *probe, bool now)
{
	*hash_map_put(&attached, (uintptr_t)probe) = now;
	if (probe->opts.flags & PROBE_PENDING || probe->passes_by_pointer)
		pending_probes += now ? 1 : -1;
}

void probe_list_add(struct probe *probe)
{
	probe->link = probes_end;
	*probes_end = probe;
	probes_end = &probe->next;
	set_attached(probe, true);
}

void probe_list_remove(struct probe *probe)
{
	*probe->link = probe->next;
	if (probe->next)
		probe->next->link = probe->link;
	else
		probes_end = probe->link;
	set_attached(probe, false);
}
