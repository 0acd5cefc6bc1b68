/*
 * A patch may cover, or spell its displacement with, the bytes of sites that follow it. So a batch is planned from the
 * highest address down, and takes in the neighbours that it would disturb.
 */
#include "core/patch/plan_batch.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "core/hit/site_table.h"
#include "core/modules/execute_only.h"
#include "core/patch/commit.h"
#include "core/patch/fresh_code.h"
#include "core/patch/hop_allocator.h"
#include "core/patch/trap_safety.h"
#include "core/process/snapshot.h"

#define NEIGHBOUR_REACH 16 /* no instruction is longer */

/* Sites that could not be restored yet. Every batch tries them again. */
static struct vec leftovers;

static bool add_change(struct batch *batch, struct site *site)
{
	if (!site->in_batch)
		site->in_batch = vec_append(&batch->changes, &(struct change){.site = site}, sizeof(struct change));
	return site->in_batch;
}

static int by_falling_address(const void *a, const void *b)
{
	return COMPARE(((const struct change *)b)->site->hot.address, ((const struct change *)a)->site->hot.address);
}

static struct change *change_of(const struct batch *batch, struct site *site)
{
	if (!site || !site->in_batch)
		return NULL;
	return bsearch(&(struct change){.site = site}, batch->changes.data, VEC_COUNT(&batch->changes, struct change),
		       sizeof(struct change), by_falling_address);
}

static bool gather(struct batch *batch, const struct vec *sites)
{
	bool enough = true;

	for (size_t i = VEC_COUNT(sites, struct site *); i--;)
		enough &= add_change(batch, *VEC_AT(sites, struct site *, i));
	VEC_EACH(&leftovers, struct site *, site)
		enough &= add_change(batch, *site);
	for (size_t i = 0; enough && i < VEC_COUNT(&batch->changes, struct change); i++) {
		uintptr_t address = VEC_AT(&batch->changes, struct change, i)->site->hot.address;

		for (size_t back = NEIGHBOUR_REACH - 1; back; back--) {
			struct site *before = site_find(address - back);

			if (before && before->patch.depends > back)
				enough &= add_change(batch, before);
		}
	}
	return enough && vec_sort(&batch->changes, sizeof(struct change), by_falling_address);
}

/* Whether a change lies within the site's patch. With `freeze`, takes those changes back. */
static bool is_disturbed(struct batch *batch, const struct site *site, bool freeze)
{
	bool disturbed = false;

	for (size_t ahead = 1; ahead < site->patch.depends; ahead++) {
		struct change *change = change_of(batch, site_find(site->hot.address + ahead));

		if (change && change->differs) {
			disturbed = true;
			change->frozen |= freeze;
			batch->again |= freeze;
		}
	}
	return disturbed;
}

/* What will stand at a site once the batch, which may be NULL, is written. */
static const struct patch *future_patch(const struct batch *batch, struct site *site)
{
	const struct change *change = batch ? change_of(batch, site) : NULL;

	return change && change->differs ? &change->build.patch : &site->patch;
}

static void add_neighbours(const struct batch *batch, struct plan_input *input)
{
	for (size_t ahead = MIN(NEIGHBOUR_REACH, input->readable) - 1; ahead; ahead--) {
		struct site *site = site_find(input->address + ahead);
		const struct patch *patch = site ? future_patch(batch, site) : NULL;

		if (patch && patch->length) {
			memcpy(input->future + ahead, patch->bytes, MIN(patch->length, PLAN_BYTES - ahead));
			input->owned = ahead;
		}
	}
}

static struct build build_among_neighbours(struct site *site, const struct site_needs *needs, struct batch *batch)
{
	struct surroundings around;
	struct refusal refusal = surroundings_read(&around, site, VEC_COUNT(&batch->changes, struct change));

	if (refusal.why)
		return (struct build){.refusal = refusal};
	add_neighbours(batch, &around.plan);
	return build_site(&around, needs, &batch->staging);
}

static bool stands(const struct site *site)
{
	return memcmp((void *)site->hot.address, site->patch.bytes, site->patch.length) == 0;
}

/* Generated code is freed and rewritten without notice, and our patch with it. */
static void check_generated(struct site *site)
{
	const struct mapping *mapping;

	if (module_at(site->hot.address))
		return;
	text_expect_generated();
	if (!site->patch.length || snapshot_maps_error())
		return;
	mapping = maps_find(snapshot_maps(), site->hot.address);
	if (!mapping || !(mapping->protection & PROT_READ) ||
	    !maps_find(snapshot_maps(), site->hot.address + site->patch.length - 1) || !stands(site))
		patch_forget(site);
}

static void plan_change(struct batch *batch, struct change *change)
{
	struct site *site = change->site;
	struct site_needs needs = needs_of(site, NULL);
	bool disturbed = is_disturbed(batch, site, false);

	change->needs = needs.armed ? needs_hash(&needs) : 0;
	change->build = (struct build){0};
	change->differs = false;
	if (change->needs == site->needs && !disturbed && !(needs.no_trap && site->hot.method == PROBE_METHOD_TRAP))
		return;
	if (change->frozen)
		change->build.refusal = refuse(ENOTSUP, "a neighbouring probe's branch depends on its bytes");
	else if (!stands(site))
		change->build.refusal =
			refuse(ENOTSUP, "a debugger's breakpoint, or another tool's patch, lies on top of ours");
	else if (needs.armed)
		change->build = build_among_neighbours(site, &needs, batch);
	change->differs = !change->build.refusal.why;
	batch->needs_traps |= change->build.method == PROBE_METHOD_TRAP && !change->build.is_go;
	if (!change->differs && disturbed)
		is_disturbed(batch, site, true);
}

static void plan_all(struct batch *batch)
{
	VEC_EACH(&batch->changes, struct change, change)
		check_generated(change->site);
	do {
		batch->again = batch->needs_traps = false;
		batch->staging.fresh.list.size = batch->staging.hops.list.size = 0;
		VEC_EACH(&batch->changes, struct change, change)
			plan_change(batch, change);
	} while (batch->again);
}

static int report_refusals(const struct batch *batch, const struct patch_request *request)
{
	int error = 0;

	VEC_EACH(&batch->changes, struct change, change)
		if (!error && change->build.refusal.why && change->needs)
			error = request->refused(change->site, change->build.refusal, request->context);
	return error;
}

int patch_sites(const struct patch_request *request)
{
	struct batch batch = {.staging.hops.live = true};
	int error = gather(&batch, request->sites) ? 0 : out_of_memory();

	if (!error) {
		leftovers.size = 0;
		execute_only_open();
		plan_all(&batch);
		fresh_code_seal();
		error = batch.needs_traps && !traps_are_handled ? -EAGAIN : report_refusals(&batch, request);
	}
	if (!error)
		error = batch_commit(&batch);
	hop_pages_show_in_maps();
	VEC_EACH(&batch.changes, struct change, change) {
		change->site->in_batch = false;
		if (change->site->patch.length && !needs_of(change->site, NULL).armed)
			vec_append(&leftovers, &change->site, sizeof(struct site *));
	}
	vec_free(&batch.changes);
	edits_free(&batch.staging.fresh);
	edits_free(&batch.staging.hops);
	return error;
}

static int give_up(struct site *site, struct refusal refusal, void *unused)
{
	(void)site;
	(void)unused;
	return -refusal.error;
}

void patch_leftovers(void)
{
	if (leftovers.size)
		patch_sites(&(struct patch_request){&(struct vec){0}, give_up});
}

struct build patch_preview(struct site *site, const struct probe *probe, size_t batch_size, struct site_code *code)
{
	struct site_needs needs = needs_of(site, probe);
	struct surroundings around;
	struct refusal refusal;

	if (needs_hash(&needs) == site->needs && !code)
		return (struct build){.method = site->hot.method};
	execute_only_open();
	refusal = surroundings_read(&around, site, batch_size);
	if (refusal.why)
		return (struct build){.refusal = refusal};
	add_neighbours(NULL, &around.plan);
	return preview_site(&around, &needs, code);
}
