#include "core/patch/build_detour.h"

#include <errno.h>

#include "core/patch/detour_allocator.h"
#include "core/patch/fresh_code.h"
#include "core/patch/site.h"
#include "core/patch/trap_safety.h"
#include "core/unwind/made_code.h"

#define CLAIM_TRIES 3
#define FETCH_LINE 64
#define PREVIEW_DISTANCE (1 << 20) /* within every ISA's reach */

static struct build refused_build(int error, const char *why)
{
	return (struct build){.refusal = refuse(error, why)};
}

static bool reaches(uintptr_t from, uintptr_t code)
{
	return !from || (distance(from, code) <= ARCH_REACH && distance(from, code + DETOUR_MAX) <= ARCH_REACH);
}

/* Half the reach is tried first, so that what the instructions refer to is within reach as well. */
static uintptr_t find_space(uintptr_t address, uintptr_t hop)
{
	uintptr_t at = 0;

	for (uintptr_t reach = ARCH_REACH / 2; !at && reach <= ARCH_REACH; reach *= 2) {
		uintptr_t low = address - MIN(address, reach), high = address + reach;

		if (hop) {
			low = MAX(low, hop - MIN(hop, ARCH_REACH));
			high = MIN(high, hop + ARCH_REACH);
		}
		at = low < high ? detour_space_find(low, high, address) : 0;
	}
	return at;
}

/* A counting detour starts a line, so that a hit fetches as few as it can. */
static uintptr_t place_for(const struct detour_request *request, uintptr_t hop)
{
	return align_up(find_space(request->address, hop), request->counts ? FETCH_LINE : 1);
}

static uint64_t key_of(const struct detour_request *request)
{
	return hash_long(HASH_SEED, request,
			 offsetof(struct detour_request, original) + (request->counts ? PLAN_BYTES : request->span));
}

static bool stage_fresh(struct staging *staging, uintptr_t address, const uint8_t *code, size_t size)
{
	return fresh_code_write(address, code, size) || edits_add(&staging->fresh, address, code, size);
}

static struct detour *find_detour(const struct site *site, uint64_t key, uintptr_t hop)
{
	struct detour *detour = site->detours;

	while (detour && (detour->is_hop || detour->key != key || !reaches(hop, detour->code)))
		detour = detour->next;
	return detour;
}

/* An old detour is built again too, in case it was never written. If it was, no byte differs. */
static struct detour *make_detour(struct site *site, const struct detour_request *request, uintptr_t hop,
				  struct staging *staging, struct build *build)
{
	struct detour made = {.key = key_of(request), .span = request->span};
	struct detour *detour = find_detour(site, made.key, hop);
	uint8_t code[DETOUR_MAX];
	struct detour_rows rows;
	size_t size;

	made.code = detour ? detour->code : place_for(request, hop);
	if (made.code)
		build->refusal =
			refuse(ENOTSUP, arch_build_detour(request, made.code, code, &size, &made.layout, &rows));
	else
		build->refusal = refuse(ENOMEM, "there is no free memory for a detour within branch range");
	if (build->refusal.why)
		return NULL;
	if (!detour && made_code_add_detour(made.code, size, request->address, &rows)) {
		detour = site_add_detour(site, made);
		detour_space_keep(made.code + size);
	}
	if (detour && stage_fresh(staging, made.code, code, size))
		return detour;
	*build = refused_build(ENOMEM, "out of memory");
	return NULL;
}

static uintptr_t function_of(const struct surroundings *around)
{
	size_t inset = 0;

	if (around->function)
		return function_start(around->module, around->function);
	EACH_HOOK_OF_SITE(around->site, hook)
		inset = MAX(inset, hook->inset);
	return around->plan.address - inset;
}

static void fill_request(struct detour_request *request, const struct surroundings *around,
			 const struct site_needs *needs, const struct plan_branch *branch)
{
	/* The padding is hashed too. */
	memset(request, 0, sizeof *request);
	request->address = around->plan.address + branch->offset;
	request->span = branch->span;
	memcpy(request->original, around->plan.original + branch->offset, branch->span);
	if (around->plan.is_go)
		request->go = around->function->flags & FUNCTION_GO_ASSEMBLY ? GO_ASSEMBLED : GO_COMPILED;
	if (branch->offset)
		return;
	request->site = &around->site->hot;
	request->entry = around->site->hot.entry;
	request->replacement = needs->replacement;
	if (needs->replacement) {
		request->function = function_of(around);
		read_unpatched(request->function, request->lead_in,
			       MIN(request->address - request->function, sizeof request->lead_in));
	}
	if (needs->counts)
		memcpy(request->original, around->plan.original,
		       MAX(branch->span, MIN(around->plan.stable, around->plan.in_function)));
	request->counts = needs->counts;
	request->counter_set = needs->counter_set;
	request->counter = needs->counter;
	request->after = needs->after;
	request->only_after = request->go && needs->after && !needs->before;
}

static bool aim_hop(const struct site *site, uintptr_t hop, uintptr_t target, struct staging *staging)
{
	uint8_t code[ARCH_HOP_SIZE];

	arch_encode_hop(code, hop, target);
	return site_hop(site, hop)->published ? edits_add(&staging->hops, hop, code, sizeof code)
					      : stage_fresh(staging, hop, code, sizeof code);
}

/* Returns the way in for a branch that has a lead, or 0. */
static uintptr_t undo_lead(const struct surroundings *around, const struct plan_branch *branch, uintptr_t way_in,
			   struct staging *staging, struct build *build)
{
	struct detour_request request;
	const struct detour *detour;

	memset(&request, 0, sizeof request);
	request.address = around->plan.address;
	request.replacement = way_in;
	request.undoes = true;
	request.span = branch->lead;
	memcpy(request.original, around->plan.original, branch->lead);
	detour = make_detour(around->site, &request, branch->hop, staging, build);
	return detour ? detour->code : 0;
}

static bool build_branch(const struct surroundings *around, const struct site_needs *needs, struct plan *plan,
			 const struct plan_branch *branch, struct staging *staging, struct build *build)
{
	struct detour_request request;
	struct detour *detour;
	uintptr_t way_in;
	bool is_aimed;

	fill_request(&request, around, needs, branch);
	detour = make_detour(around->site, &request, branch->hop, staging, build);
	if (!detour)
		return false;
	way_in = detour->code + (needs->handlers ? 0 : detour->layout.body);
	if (!branch->offset)
		build->detour = detour;
	if (branch->lead)
		way_in = undo_lead(around, branch, way_in, staging, build);
	if (!way_in)
		return false;
	if (!branch->hop) {
		if (build->method == PROBE_METHOD_BRANCH)
			arch_encode_hop(plan->bytes, request.address, way_in);
		return true;
	}
	is_aimed = aim_hop(around->site, branch->hop, way_in, staging);
	for (size_t i = 0; is_aimed && i < COUNT_OF(branch->twins); i++)
		if (branch->twins[i] && reaches(branch->twins[i], detour->code))
			is_aimed = aim_hop(around->site, branch->twins[i], way_in, staging);
	if (!is_aimed)
		*build = refused_build(ENOMEM, "out of memory");
	return is_aimed;
}

static struct build confirmed(const struct surroundings *around, const struct plan *plan, struct build build)
{
	const struct plan_input *input = &around->plan;

	for (size_t i = 0; i < COUNT_OF(plan->branches) && plan->branches[i].span; i++) {
		const struct plan_branch *branch = &plan->branches[i];
		struct code_view moved = {input->original + branch->offset, branch->span,
					  input->address + branch->offset};
		const char *why;

		if (branch->offset + moved.size > around->movable)
			return refused_build(ENOTSUP, around->why_pinned);
		if (arch_confirm_code(moved, moved.size, &why) < moved.size)
			return refused_build(ENOTSUP, why);
	}
	return build;
}

/* With little choice, a hop may lie nearer to the heap. */
static enum plan_result plan_branch(struct surroundings *around, struct plan *plan, const char **why)
{
	enum plan_result result = PLAN_NO_BRANCH;

	for (int pressed = false; pressed <= true && result == PLAN_NO_BRANCH; pressed++) {
		around->plan.pressed = pressed;
		result = arch_plan(&around->plan, false, plan, why);
	}
	return result;
}

static struct build choose(struct surroundings *around, const struct site_needs *needs, struct plan *plan)
{
	enum plan_result result = PLAN_NO_BRANCH;
	const char *why = NULL;

	if (needs->after && needs->bars_after)
		return refused_build(ENOTSUP,
				     "it is replaced, and its original would not run on_after; attach that first");
	/* Both go on at the second instruction, which a window would cover. */
	around->window_allowed &= !needs->after && !needs->replacement;
	if (needs->after)
		around->plan.lead_limit = 0;
	/* A window would take a search of all of a large module. */
	if (around->plan.frugal && around->window_allowed && !needs->force_trap) {
		around->window_allowed = false;
		result = plan_branch(around, plan, &why);
		around->window_allowed = true;
	}
	around->plan.frugal |= needs->internal;
	if (result == PLAN_NO_BRANCH && !needs->force_trap)
		result = plan_branch(around, plan, &why);
	if (result == PLAN_NO_BRANCH && !needs->force_trap && needs->any_internal) {
		around->plan.is_vital = true;
		result = plan_branch(around, plan, &why);
	}
	if (result == PLAN_DONE)
		return confirmed(around, plan, (struct build){.method = PROBE_METHOD_BRANCH});
	if (result == PLAN_REFUSED)
		return refused_build(ENOTSUP, why);
	if (needs->no_trap)
		return refused_build(ENOTSUP, why ? why : "one probe on the site wants a trap, and another forbids it");
	if (arch_plan(&around->plan, true, plan, &why) != PLAN_DONE ||
	    (why = trap_refused(around->module, around->function, around->site->hot.entry, needs->force_trap)))
		return refused_build(ENOTSUP, why);
	return confirmed(around, plan, (struct build){.method = PROBE_METHOD_TRAP});
}

static bool covers_several(const struct detour *detour)
{
	for (size_t i = 0; detour && i < COUNT_OF(detour->layout.inner); i++)
		if (detour->layout.inner[i])
			return true;
	return false;
}

struct build build_site(struct surroundings *around, const struct site_needs *needs, struct staging *staging)
{
	struct build build;
	struct plan plan;

	for (int tries = 0;; tries++) {
		build = choose(around, needs, &plan);
		if (build.refusal.why)
			return build;
		if (surroundings_claim(around, &plan))
			break;
		if (tries == CLAIM_TRIES)
			return refused_build(ENOMEM, "the memory that its branch leads to cannot be mapped");
	}
	for (size_t i = 0; i < COUNT_OF(plan.branches) && plan.branches[i].span; i++)
		if (!build_branch(around, needs, &plan, &plan.branches[i], staging, &build))
			return (struct build){.refusal = build.refusal};
	build.has_window = (!plan.branches[0].hop || plan.hop_in_window) && covers_several(build.detour);
	build.is_go = around->plan.is_go;
	go_sites_need_signals |= build.is_go && build.method == PROBE_METHOD_TRAP;
	build.patch.length = plan.length;
	build.patch.depends = plan.depends;
	memcpy(build.patch.bytes, plan.bytes, plan.length);
	memcpy(build.patch.original, around->plan.original, plan.length);
	return build;
}

struct build preview_site(struct surroundings *around, const struct site_needs *needs, struct site_code *code)
{
	struct detour_request request;
	struct detour_layout layout;
	struct plan plan;
	struct build build = choose(around, needs, &plan);
	size_t size = 0;

	if (build.refusal.why || !code)
		return build;
	fill_request(&request, around, needs, &plan.branches[0]);
	*code = (struct site_code){request.address, align_up(request.address, PREVIEW_DISTANCE) + PREVIEW_DISTANCE,
				   request.span};
	memcpy(code->displaced, request.original, request.span);
	build.refusal =
		refuse(ENOTSUP, arch_build_detour(&request, code->detour_address, code->detour, &size, &layout, NULL));
	code->detour_size = size;
	memcpy(code->literals, layout.literals, sizeof code->literals);
	return build;
}
