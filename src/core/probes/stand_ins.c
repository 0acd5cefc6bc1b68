#include "core/probes/stand_ins.h"

#include "core/probes/find_named.h"
#include "core/probes/probe.h"
#include "core/probes/reclaim.h"

#define STAND_INS_MAX 16

static void run_first(struct probe_hit *hit, void *data)
{
	((const struct stand_in *)data)->on_entry(hit, data);
}

/* In some builds of libc, two of the names are one function. */
static void keep_present(struct places *places, const struct stand_in *functions)
{
	struct place *all = places->list.data;
	size_t kept = 0;

	for (size_t i = 0; i < VEC_COUNT(&places->list, struct place); i++) {
		const char *colon = strchr(functions[i].target, ':');
		size_t same = 0;

		while (same < kept && all[same].address != all[i].address)
			same++;
		all[i].name = colon ? colon + 1 : functions[i].target;
		all[i].data = functions->on_entry ? (void *)&functions[i] : (void *)&functions[i].replacement;
		if (all[i].address && same == kept)
			all[kept++] = all[i];
	}
	places->list.size = kept * sizeof *all;
}

int stand_ins_attach(const struct stand_in *functions, size_t count, struct probe **probe)
{
	struct probe_opts opts = {.on_entry = functions->on_entry ? run_first : NULL, .flags = PROBE_NO_TRAP};
	const char *targets[STAND_INS_MAX];
	struct places places = {0};
	struct probe *made;
	int error;

	if (*probe)
		return 0;
	made = probe_new(&opts, !opts.on_entry, true);
	if (!made)
		return out_of_memory();
	made->strict = true;
	for (size_t i = 0; i < count; i++)
		targets[i] = functions[i].target;
	error = find_named(targets, count, &places);
	if (!error)
		keep_present(&places, functions);
	if (!error && places.list.size)
		error = probe_start(made, &places, &(struct places){0}, probe);
	if (error || !places.list.size)
		probe_retire(made);
	places_free(&places);
	return error;
}

int stand_ins_detach(struct probe **probe)
{
	int error = *probe ? probe_remove_and_retire(*probe) : 0;

	if (!error)
		*probe = NULL;
	return error;
}
