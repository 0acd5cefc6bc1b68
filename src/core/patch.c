/*
 * A patch may cover, or spell its displacement with, the bytes of sites that follow it. So a batch is planned from the
 * highest address down, and takes in the neighbours that it would disturb.
 */
#include "core/patch.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "core/batch.h"
#include "core/error.h"
#include "core/operation.h"
#include "core/trap.h"

#define NEIGHBOUR_REACH 16 /* no instruction is longer */

size_t trap_site_count;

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

		for (size_t back = site_may_have_neighbours(address) ? NEIGHBOUR_REACH : 1; --back;) {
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

static void add_neighbours(const struct batch *batch, struct plan_room *room)
{
	for (size_t ahead = site_may_have_neighbours(room->address) ? MIN(NEIGHBOUR_REACH, room->readable) : 1;
	     --ahead;) {
		struct site *site = site_find(room->address + ahead);
		const struct change *change = batch ? change_of(batch, site) : NULL;
		const struct patch *patch = change && change->differs ? &change->build.patch
					    : site		      ? &site->patch
								      : NULL;

		if (patch && patch->length) {
			memcpy(room->future + ahead, patch->bytes, MIN(patch->length, PLAN_BYTES - ahead));
			room->owned = ahead;
		}
	}
}

static bool stands(const struct site *site)
{
	return memcmp((void *)site->hot.address, site->patch.bytes, site->patch.length) == 0;
}

void patch_forget(struct site *site)
{
	trap_site_count -= site->hot.method == PROBE_METHOD_TRAP;
	site->patch.length = site->patch.depends = 0;
	site->hot.method = PROBE_METHOD_NONE;
	site->wish = 0;
}

/* Generated code is freed and rewritten without notice, and our patch with it. */
static void check_generated(struct site *site)
{
	const struct mapping *mapping;

	if (!site->patch.length || module_at(site->hot.address) || operation_maps_error())
		return;
	mapping = maps_find(operation_maps(), site->hot.address);
	if (!mapping || !(mapping->protection & PROT_READ) ||
	    !maps_find(operation_maps(), site->hot.address + site->patch.length - 1) || !stands(site))
		patch_forget(site);
}

static void plan_change(struct batch *batch, struct change *change)
{
	struct site *site = change->site;
	struct wish wish = wish_of(site, NULL);
	bool disturbed = is_disturbed(batch, site, false);
	struct room room;

	change->wish = wish.armed ? wish_hash(&wish) : 0;
	change->build = (struct build){.error = ENOTSUP};
	change->differs = false;
	if (change->wish == site->wish && !disturbed && !(wish.no_trap && site->hot.method == PROBE_METHOD_TRAP))
		return;
	if (change->frozen)
		change->build.why = "a neighbouring probe's branch depends on its bytes";
	else if (!stands(site))
		change->build.why = "a debugger's breakpoint, or another tool's patch, lies on top of ours";
	else if (wish.armed &&
		 !(change->build.why = room_open(&room, site, VEC_COUNT(&batch->changes, struct change)))) {
		add_neighbours(batch, &room.plan);
		change->build = build_site(&room, &wish, &batch->staging);
	}
	change->differs = !change->build.why;
	batch->needs_traps |= change->build.method == PROBE_METHOD_TRAP;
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
		if (!error && change->build.why && change->wish)
			error = request->refused(change->site, change->build.error, change->build.why,
						 request->context);
	return error;
}

int patch_sites(const struct patch_request *request)
{
	struct batch batch = {.staging.hops.live = true};
	int error = gather(&batch, request->sites) ? 0 : out_of_memory();

	if (!error) {
		leftovers.size = 0;
		plan_all(&batch);
		error = batch.needs_traps && !traps_started() ? -EAGAIN : report_refusals(&batch, request);
	}
	if (!error)
		error = batch_commit(&batch);
	VEC_EACH(&batch.changes, struct change, change) {
		change->site->in_batch = false;
		if (change->site->patch.length && !wish_of(change->site, NULL).armed)
			vec_append(&leftovers, &change->site, sizeof(struct site *));
	}
	vec_free(&batch.changes);
	edits_free(&batch.staging.fresh);
	edits_free(&batch.staging.hops);
	return error;
}

int patch_preview(struct site *site, const struct probe *probe, size_t batch_size, const char **why)
{
	struct wish wish = wish_of(site, probe);
	struct build build;
	struct room room;

	if (wish_hash(&wish) == site->wish)
		return site->hot.method;
	*why = room_open(&room, site, batch_size);
	if (*why)
		return -ENOTSUP;
	add_neighbours(NULL, &room.plan);
	build = build_site(&room, &wish, NULL);
	*why = build.why;
	return build.why ? -build.error : build.method;
}
