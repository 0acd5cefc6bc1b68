#include "core/build.h"

#include <errno.h>

#include "core/space.h"
#include "core/trap.h"

#define CLAIM_TRIES 3
#define FETCH_LINE 64

struct wish wish_of(const struct site *site, const struct probe *also)
{
	struct wish wish = {.internal = true};
	size_t hooks = 0, guards = 0;
	bool any_internal = false;

	EACH_HOOK_OF_SITE(site, hook) {
		const struct probe *probe = hook->group->probe;

		if (!probe->armed && probe != also)
			continue;
		wish.armed = true;
		if (hook->group->guards) {
			wish.handlers = true;
			guards++;
			continue;
		}
		wish.internal &= probe->internal;
		any_internal |= probe->internal;
		wish.force_trap |= !!(probe->opts.flags & PROBE_FORCE_TRAP);
		wish.no_trap |= !!(probe->opts.flags & PROBE_NO_TRAP);
		wish.after |= probe->opts.on_after != NULL;
		wish.handlers |= !probe->replacement;
		if (probe->replacement)
			wish.replacement = (uintptr_t)probe->replacement;
		if (!hooks++ && probe->counts) {
			wish.counts = true;
			wish.counter_set = probe->counter_set;
			wish.counter = probe->counter_set ? hook->counter : site->hot.id;
		}
	}
	wish.no_trap |= !hooks;
	/* Traps depend on our own probes, so those sites stay branches. */
	wish.force_trap &= !any_internal;
	if (hooks + guards > 1) {
		wish.counts = false;
		wish.counter = wish.counter_set = 0;
	}
	return wish;
}

uint32_t wish_hash(const struct wish *wish)
{
	return hash_word(hash_bytes(HASH_SEED, wish, offsetof(struct wish, no_trap))) | 1;
}

static struct build refusal(int error, const char *why)
{
	return (struct build){.why = why, .error = error};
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
		at = low < high ? space_for_detour(low, high, address) : 0;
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
	return hash_bytes(HASH_SEED, request,
			  offsetof(struct detour_request, original) + (request->counts ? PLAN_BYTES : request->span));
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
	size_t size;

	made.code = detour ? detour->code : place_for(request, hop);
	build->error = made.code ? ENOTSUP : ENOMEM;
	build->why = made.code ? arch_build_detour(request, made.code, code, &size, &made.layout)
			       : "there is no free memory for a detour within branch range";
	if (build->why)
		return NULL;
	if (!detour && (detour = site_add_detour(site, made)))
		space_keep_detour(made.code + size);
	if (detour && edits_add(&staging->fresh, made.code, code, size))
		return detour;
	*build = refusal(ENOMEM, "out of memory");
	return NULL;
}

static uintptr_t function_of(const struct room *room)
{
	size_t inset = 0;

	if (room->function)
		return function_start(room->module, room->function);
	EACH_HOOK_OF_SITE(room->site, hook)
		inset = MAX(inset, hook->inset);
	return room->plan.address - inset;
}

static void fill_request(struct detour_request *request, const struct room *room, const struct wish *wish,
			 const struct plan_branch *branch)
{
	/* The padding is hashed too. */
	memset(request, 0, sizeof *request);
	request->address = room->plan.address + branch->offset;
	request->span = branch->span;
	memcpy(request->original, room->plan.original + branch->offset, branch->span);
	if (branch->offset)
		return;
	request->site = &room->site->hot;
	request->entry = room->site->hot.entry;
	request->replacement = wish->replacement;
	if (wish->replacement) {
		request->function = function_of(room);
		read_unpatched(request->function, request->lead_in,
			       MIN(request->address - request->function, sizeof request->lead_in));
	}
	if (wish->counts)
		memcpy(request->original, room->plan.original,
		       MAX(branch->span, MIN(room->plan.stable, room->plan.in_function)));
	request->counts = wish->counts;
	request->counter_set = wish->counter_set;
	request->counter = wish->counter;
	request->after = wish->after;
}

static bool build_branch(const struct room *room, const struct wish *wish, struct plan *plan,
			 const struct plan_branch *branch, struct staging *staging, struct build *build)
{
	struct detour_request request;
	uint8_t code[ARCH_HOP_SIZE];
	struct detour *detour, *hop;
	uintptr_t way_in;

	fill_request(&request, room, wish, branch);
	detour = make_detour(room->site, &request, branch->hop, staging, build);
	if (!detour)
		return false;
	way_in = detour->code + (wish->handlers ? 0 : detour->layout.body);
	if (!branch->offset)
		build->detour = detour;
	if (!branch->hop) {
		if (build->method == PROBE_METHOD_BRANCH)
			arch_encode_hop(plan->bytes, request.address, way_in);
		return true;
	}
	hop = room_hop(room->site, branch);
	arch_encode_hop(code, hop->code, way_in);
	if (edits_add(hop->published ? &staging->hops : &staging->fresh, hop->code, code, sizeof code))
		return true;
	*build = refusal(ENOMEM, "out of memory");
	return false;
}

static struct build choose(struct room *room, const struct wish *wish, struct plan *plan)
{
	const char *why = NULL;
	enum plan_result result = wish->force_trap ? PLAN_NO_BRANCH : arch_plan(&room->plan, false, plan, &why);

	if (result == PLAN_NO_BRANCH && !wish->force_trap) {
		room->pressed = true;
		result = arch_plan(&room->plan, false, plan, &why);
	}
	if (result == PLAN_DONE)
		return (struct build){.method = PROBE_METHOD_BRANCH};
	if (result == PLAN_REFUSED)
		return refusal(ENOTSUP, why);
	if (wish->no_trap)
		return refusal(ENOTSUP, why ? why : "one probe on the site wants a trap, and another forbids it");
	if (arch_plan(&room->plan, true, plan, &why) != PLAN_DONE || (why = trap_refused(room->module, room->function)))
		return refusal(ENOTSUP, why);
	return (struct build){.method = PROBE_METHOD_TRAP};
}

static bool covers_several(const struct detour *detour)
{
	for (size_t i = 0; detour && i < COUNT_OF(detour->layout.inner); i++)
		if (detour->layout.inner[i])
			return true;
	return false;
}

struct build build_site(struct room *room, const struct wish *wish, struct staging *staging)
{
	struct build build;
	struct plan plan;

	/* Both go on at the second instruction, which a window would cover. */
	room->window_allowed &= !wish->after && !wish->replacement;
	room->plan.frugal |= wish->internal;
	for (int tries = 0;; tries++) {
		build = choose(room, wish, &plan);
		if (build.why || !staging)
			return build;
		if (room_claim(room, &plan))
			break;
		if (tries == CLAIM_TRIES)
			return refusal(ENOMEM, "the memory that its branch leads to cannot be mapped");
	}
	for (size_t i = 0; i < COUNT_OF(plan.branches) && plan.branches[i].span; i++)
		if (!build_branch(room, wish, &plan, &plan.branches[i], staging, &build))
			return refusal(build.error, build.why);
	build.has_window = !plan.branches[0].hop && covers_several(build.detour);
	build.patch.length = plan.length;
	build.patch.depends = plan.depends;
	memcpy(build.patch.bytes, plan.bytes, plan.length);
	memcpy(build.patch.original, room->plan.original, plan.length);
	return build;
}
