/*
 * The only step that touches the program. New code comes first, then hops, and then each cluster of sites as one edit.
 */
#include "core/patch/commit.h"

#include "core/process/snapshot.h"

size_t trap_site_count;

static size_t footprint(const struct change *change)
{
	return MAX(change->site->patch.depends, change->build.patch.depends);
}

/* Changes are in falling order, so a cluster runs from `low` back to `high`. */
static bool add_cluster(struct edits *edits, const struct change *low, const struct change *high, struct vec *scratch)
{
	uintptr_t start = low->site->hot.address, end = start;
	uint8_t *bytes;

	for (const struct change *change = high; change <= low; change++)
		if (change->differs)
			end = MAX(end, change->site->hot.address +
					       MAX(change->site->patch.length, change->build.patch.length));
	scratch->size = 0;
	if (!vec_append(scratch, (void *)start, end - start))
		return false;
	bytes = scratch->data;
	for (const struct change *change = high; change <= low; change++)
		if (change->differs)
			memcpy(bytes + (change->site->hot.address - start), change->site->patch.original,
			       change->site->patch.length);
	for (const struct change *change = high; change <= low; change++)
		if (change->differs)
			memcpy(bytes + (change->site->hot.address - start), change->build.patch.bytes,
			       change->build.patch.length);
	return edits_add(edits, start, bytes, end - start);
}

static bool add_clusters(const struct batch *batch, struct edits *edits)
{
	const struct change *changes = batch->changes.data;
	struct vec scratch = {0};
	bool enough = true;

	for (size_t low = VEC_COUNT(&batch->changes, struct change); enough && low--;) {
		uintptr_t end = changes[low].site->hot.address + footprint(&changes[low]);
		size_t high = low;

		if (!changes[low].differs)
			continue;
		for (; high && changes[high - 1].site->hot.address < end; high--)
			if (changes[high - 1].differs)
				end = MAX(end, changes[high - 1].site->hot.address + footprint(&changes[high - 1]));
		enough = add_cluster(edits, &changes[low], &changes[high], &scratch);
		low = high;
	}
	vec_free(&scratch);
	return enough;
}

static void use_detour(struct site *site, struct detour *detour)
{
	STORE(site->hot.resume, detour->code + detour->layout.resume);
	STORE(site->current, detour);
}

/* A hit resumes in the newest detour, whichever it came by. One that leads into a window must wait for its end. */
static void prepare(struct change *change)
{
	struct site *site = change->site;
	struct detour *detour = change->build.detour, *before = site->patch.length ? site->current : NULL;
	void *original = (void *)(detour->code + detour->layout.original);

	for (struct detour *hop = site->detours; hop; hop = hop->next)
		hop->published |= hop->is_hop;
	if (!before || before->span <= detour->span)
		use_detour(site, detour);
	change->before = before;
	site->trapped |= change->build.method == PROBE_METHOD_TRAP;
	EACH_HOOK_OF_SITE(site, hook) {
		const struct replacement *replacement = hook_replacement(hook);

		if (replacement && replacement->original && !hook->gave_original && detour->layout.original) {
			STORE(*replacement->original, original);
			hook->gave_original = true;
			hook->original_skips_after = !needs_of(site, NULL).after;
			site->resumed_at = MIN(site->resumed_at ?: detour->span, detour->span);
		}
		if (replacement)
			original = replacement->function;
	}
}

static void finish(const struct change *change)
{
	struct site *site = change->site;

	if (change->build.detour)
		use_detour(site, change->build.detour);
	trap_site_count += (change->build.method == PROBE_METHOD_TRAP) - (site->hot.method == PROBE_METHOD_TRAP);
	site->patch = change->build.patch;
	site->has_window = change->build.has_window;
	site->needs = change->needs;
	STORE(site->hot.method, change->build.method);
}

int batch_commit(struct batch *batch)
{
	struct edits sites = {.live = true};
	int error = add_clusters(batch, &sites) ? 0 : out_of_memory();

	if (!error)
		error = edits_apply(&batch->staging.fresh);
	VEC_EACH(&batch->changes, struct change, change)
		if (!error && change->differs && change->build.detour)
			prepare(change);
	if (!error)
		error = edits_apply(&batch->staging.hops);
	if (!error && (error = edits_apply(&sites)))
		edits_apply(&batch->staging.hops);
	VEC_EACH(&batch->changes, struct change, change) {
		if (!error && change->differs)
			finish(change);
		else if (change->before)
			use_detour(change->site, change->before);
	}
	edits_free(&sites);
	return error;
}

void patch_forget(struct site *site)
{
	trap_site_count -= site->hot.method == PROBE_METHOD_TRAP;
	site->patch.length = site->patch.depends = 0;
	site->hot.method = PROBE_METHOD_NONE;
	site->needs = 0;
}
