#include "core/room.h"

#include <sys/mman.h>

#include "core/landing.h"
#include "core/operation.h"
#include "core/references.h"
#include "core/text.h"

/* Scanning more text than this takes longer than a small batch should. */
#define SCAN_BYTES_MAX (4 << 20)
#define SMALL_BATCH 64

static const struct room *room_of(const struct plan_room *plan)
{
	return (const struct room *)plan;
}

static size_t window(const struct plan_room *plan)
{
	const struct room *room = room_of(plan);
	const struct site *site = room->site;
	size_t inset, size = 1;

	if (!room->window_allowed || !room->function || !site->hot.entry)
		return 0;
	/* Nothing can have got into a window that is there already. */
	if (site->patch.length && site->has_window)
		return site->current->span;
	if (!(room->module->is_offline || operation_alone()) || !references_load(room->module) ||
	    memcmp(plan->original, module_text(room->module, plan->address, plan->readable).bytes,
		   MIN(plan->stable, ENTERED_BITS)) != 0)
		return 0;
	/* The scan finds jump tables only of the usual kinds. libc has no others. */
	if (!module_is_system(room->module) &&
	    function_scan(room->module, room->function, NULL, NULL) & FACT_JUMPS_UNKNOWN)
		return 0;
	inset = plan->address - function_start(room->module, room->function);
	while (inset + size < ENTERED_BITS && !(room->function->entered >> (inset + size) & 1))
		size++;
	return size;
}

static size_t dead_after(const struct plan_room *plan)
{
	const struct room *room = room_of(plan);

	return room->function ? function_dead_after(room->module, room->function) : 0;
}

/* A hop elsewhere needs a page of its own, also in a hole between a program's segments. */
static bool is_in_text(uintptr_t hop)
{
	const struct module *module = module_at(hop);

	return module && module_segment(module, hop, PF_X);
}

/* A site takes its earlier hops again, so that attaching over and over uses nothing up. */
static uintptr_t own_hop(const struct room *room, uintptr_t low, uintptr_t high, size_t offset, bool in_padding)
{
	for (const struct detour *hop = room->site->detours; hop; hop = hop->next)
		if (hop->is_hop && hop->key == offset && hop->code >= low && hop->code <= high &&
		    is_in_text(hop->code) == in_padding)
			return hop->code;
	return 0;
}

/* Takes the end of a gap, and leaves its start to the function before it. */
static uintptr_t find_padding(const struct plan_room *plan, uintptr_t low, uintptr_t high, size_t offset)
{
	const struct module *module = room_of(plan)->module;
	uintptr_t own = own_hop(room_of(plan), low, high, offset, true);
	struct function *function;

	if (own || !module)
		return own;
	function = function_before(module, low);
	if (!function)
		function = module->functions.data;
	for (; function && function_start(module, function) < high; function = function_next(module, function)) {
		const struct function *next = function_next(module, function);
		uintptr_t first = MAX(function_end(module, function), low);
		uintptr_t last = next ? MIN(function_start(module, next) - ARCH_HOP_SIZE, high) : 0;

		if (!first || first > last || !function_dead_after(module, function))
			continue;
		for (uintptr_t at = last; at >= first; at--)
			if (unclaimed_bytes(at, ARCH_HOP_SIZE, CLAIM_HOP | CLAIM_HELD) == ARCH_HOP_SIZE &&
			    memcmp((void *)at, module_text(module, at, ARCH_HOP_SIZE).bytes, ARCH_HOP_SIZE) == 0)
				return at;
	}
	return 0;
}

static uintptr_t find_landing(const struct plan_room *plan, uintptr_t low, uintptr_t high, size_t offset)
{
	uintptr_t own = own_hop(room_of(plan), low, high, offset, false);

	return own ? own : landing_find(low, high, room_of(plan)->pressed);
}

static size_t readable_at(const struct module *module, uintptr_t address)
{
	size_t size = 0;

	if (module)
		return module_text(module, address, PLAN_BYTES).size;
	for (const struct mapping *mapping; size < PLAN_BYTES &&
					    (mapping = maps_find(operation_maps(), address + size)) &&
					    (mapping->protection & (PROT_READ | PROT_EXEC)) == (PROT_READ | PROT_EXEC);)
		size = mapping->end - address;
	return MIN(size, PLAN_BYTES);
}

/* A debugger takes its breakpoints out again, and a hop is aimed anew for each detour. */
static size_t stable_bytes(const struct room *room, const uint8_t *pristine)
{
	const struct plan_room *plan = &room->plan;
	size_t size = 0;

	while (size < plan->readable &&
	       (!pristine || plan->original[size] == pristine[size] || size + ARCH_HOP_SIZE > plan->readable ||
		!arch_is_breakpoint(plan->original + size)))
		size++;
	return unclaimed_bytes(plan->address, size, CLAIM_HOP);
}

static void describe_functions(struct room *room)
{
	const struct module *module = room->module;
	struct plan_room *plan = &room->plan;
	uintptr_t start = function_start(module, room->function);

	if (start != plan->address)
		plan->before = module_text(module, start, plan->address - start);
	plan->in_function = plan->in_functions = function_end(module, room->function) - plan->address;
	for (struct function *next = room->function;
	     plan->in_functions < ARCH_PATCH_MAX && (next = function_next(module, next)) &&
	     function_start(module, next) == plan->address + plan->in_functions;) {
		plan->starts |= 1U << plan->in_functions;
		plan->in_functions += next->size;
	}
}

const char *room_open(struct room *room, struct site *site, size_t batch_size)
{
	struct module *module = module_at(site->hot.address);
	const uint8_t *pristine = module ? module_text(module, site->hot.address, PLAN_BYTES).bytes : NULL;
	struct plan_room *plan = &room->plan;

	*room = (struct room){
		{.address = site->hot.address,
		 .window = window,
		 .dead_after = dead_after,
		 .find_padding = find_padding,
		 .find_landing = find_landing},
		site,
		module,
		module ? function_at(module, site->hot.address) : NULL,
		!site->no_window,
	};
	plan->readable = readable_at(module, plan->address);
	if (!plan->readable)
		return "its code is no longer mapped";
	if (module && module->is_vdso && !text_is_writable(plan->address))
		return "it lies in the vDSO, which this kernel does not let a process change";
	memcpy(plan->original, (void *)plan->address, plan->readable);
	if (!pristine || site->patch.length || memcmp(plan->original, pristine, plan->readable) != 0)
		read_unpatched(plan->address, plan->original, plan->readable);
	memcpy(plan->future, plan->original, PLAN_BYTES);
	plan->stable = stable_bytes(room, pristine);
	plan->owned = plan->readable;
	plan->guarded = !module || arch_text_protection(module->headers, module->header_count, module->bias);
	if (module && room->function)
		describe_functions(room);
	plan->in_place = !module && !text_is_replaceable(plan->address);
	plan->frugal = module && !module->has_references && batch_size < SMALL_BATCH &&
		       module_segment(module, plan->address, PF_X)->p_filesz > SCAN_BYTES_MAX;
	return NULL;
}

struct detour *room_hop(const struct site *site, const struct plan_branch *branch)
{
	struct detour *hop = site->detours;

	while (hop && !(hop->is_hop && hop->code == branch->hop))
		hop = hop->next;
	return hop;
}

bool room_claim(const struct room *room, const struct plan *plan)
{
	size_t inside = room->plan.in_function;

	for (const struct plan_branch *branch = plan->branches; branch < plan->branches + COUNT_OF(plan->branches);
	     branch++) {
		if (!branch->span || !branch->hop || room_hop(room->site, branch))
			continue;
		if (!(is_in_text(branch->hop) || landing_map(branch->hop)) ||
		    !claim_bytes(branch->hop, ARCH_HOP_SIZE, CLAIM_HOP) ||
		    !site_add_detour(room->site,
				     (struct detour){.code = branch->hop, .key = branch->offset, .is_hop = true}))
			return false;
	}
	return !inside || plan->depends <= inside ||
	       claim_bytes(room->plan.address + inside, plan->depends - inside, CLAIM_HELD);
}
