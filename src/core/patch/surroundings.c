#include "core/patch/surroundings.h"

#include <sys/mman.h>

#include "core/hit/site_table.h"
#include "core/modules/branch_targets.h"
#include "core/modules/module_file.h"
#include "core/patch/hop_allocator.h"
#include "core/patch/site.h"
#include "core/patch/write_text.h"
#include "core/process/snapshot.h"
#include "core/resolve/pinned_code.h"
#include "core/unwind/made_code.h"

bool go_sites_need_signals;

static const struct surroundings *surroundings_of(const struct plan_input *plan)
{
	return (const struct surroundings *)plan;
}

static size_t one_way_in(const struct plan_input *plan)
{
	const struct surroundings *around = surroundings_of(plan);
	size_t inset, size = 1;
	uint16_t entered;

	if (!around->function || !branch_targets_load(around->module) ||
	    memcmp(plan->original, module_text(around->module, plan->address, plan->readable).bytes,
		   MIN(plan->stable, ENTERED_BITS)) != 0)
		return 0;
	/* The scan finds jump tables only of the usual kinds. libc has no others. */
	if (!module_is_system(around->module) && function_flow(around->module, around->function) & FACT_JUMPS_UNKNOWN)
		return 0;
	inset = plan->address - function_start(around->module, around->function);
	entered = function_entered(around->module, around->function);
	while (inset + size < ENTERED_BITS && !(entered >> (inset + size) & 1))
		size++;
	return size;
}

static size_t window(const struct plan_input *plan)
{
	const struct surroundings *around = surroundings_of(plan);
	const struct site *site = around->site;

	if (!around->window_allowed || !around->function || !site->hot.entry)
		return 0;
	/* Nothing can have got into a window that is there already. */
	if (site->patch.length && site->has_window)
		return site->current->span;
	return around->module->is_offline || snapshot_is_alone() ? one_way_in(plan) : 0;
}

static unsigned facts(const struct plan_input *plan)
{
	const struct surroundings *around = surroundings_of(plan);

	return function_flow(around->module, around->function);
}

static size_t dead_after(const struct plan_input *plan)
{
	const struct surroundings *around = surroundings_of(plan);

	return around->function ? function_dead_after(around->module, around->function) : 0;
}

static bool is_target(const struct plan_input *plan, size_t offset)
{
	return plan->in_module && is_branch_target(surroundings_of(plan)->module, plan->address + offset);
}

/* A hop elsewhere needs a page of its own, also in a hole between a program's segments. */
static bool is_in_text(uintptr_t hop)
{
	const struct module *module = module_at(hop);

	return module && module_segment(module, hop, PF_X);
}

/* A site takes its earlier hops again, so that attaching over and over uses nothing up. */
static uintptr_t own_hop(const struct surroundings *around, uintptr_t low, uintptr_t high, size_t offset,
			 bool in_padding)
{
	for (const struct detour *hop = around->site->detours; hop; hop = hop->next)
		if (hop->is_hop && hop->key == offset && hop->code >= low && hop->code <= high &&
		    is_in_text(hop->code) == in_padding)
			return hop->code;
	return 0;
}

static bool is_unused_padding(const struct module *module, uintptr_t at)
{
	struct code_view pristine;

	if (unclaimed_bytes(at, ARCH_HOP_SIZE, CLAIM_HOP | CLAIM_HELD) != ARCH_HOP_SIZE)
		return false;
	pristine = module_text(module, at, ARCH_HOP_SIZE);
	return pristine.size == ARCH_HOP_SIZE && memcmp((void *)at, pristine.bytes, ARCH_HOP_SIZE) == 0;
}

/* Go's runtime ends the program if a signal finds the pc in padding, so the agent must then stay to hide that. */
static bool may_use_go_padding(const struct plan_input *plan)
{
	return plan->is_go && plan->pressed;
}

/* A `ret` that is to be probed needs the bytes after it for its own branch. */
static uintptr_t end_with_exit(const struct module *module, const struct function *function)
{
	const struct site *last = site_find(function_end(module, function) - 1);

	return function_end(module, function) + (last && last->hooks ? ARCH_HOP_SIZE - 1 : 0);
}

/* Takes the end of a gap, and leaves its start to the function before it. */
static uintptr_t find_padding(const struct plan_input *plan, uintptr_t low, uintptr_t high, size_t offset)
{
	const struct module *module = surroundings_of(plan)->module;
	uintptr_t own = own_hop(surroundings_of(plan), low, high, offset, true);
	struct function *function;

	if (own || !module)
		return own;
	function = function_before(module, low);
	if (!function)
		function = function_from(module, 0);
	for (; function && function_start(module, function) < high; function = function_next(module, function)) {
		const struct function *next = function_next(module, function);
		uintptr_t first = MAX(function_end(module, function), low);
		uintptr_t last = next ? MIN(function_start(module, next) - ARCH_HOP_SIZE, high) : 0;

		if (first <= last)
			first = MAX(end_with_exit(module, function), low);
		if (!first || first > last || (function->flags & FUNCTION_GO && !may_use_go_padding(plan)) ||
		    !function_dead_after(module, function))
			continue;
		for (uintptr_t at = last; at >= first; at--)
			if (is_unused_padding(module, at))
				return at;
	}
	return 0;
}

static uintptr_t find_hop_page(const struct plan_input *plan, uintptr_t low, uintptr_t high, size_t offset)
{
	uintptr_t own = own_hop(surroundings_of(plan), low, high, offset, false);

	return own ? own : hop_page_find(low, high, plan->pressed);
}

static size_t readable_at(const struct module *module, uintptr_t address)
{
	size_t size = 0;

	if (module)
		return module_text(module, address, PLAN_BYTES).size;
	for (const struct mapping *mapping; size < PLAN_BYTES &&
					    (mapping = maps_find(snapshot_maps(), address + size)) &&
					    (mapping->protection & (PROT_READ | PROT_EXEC)) == (PROT_READ | PROT_EXEC);)
		size = mapping->end - address;
	return MIN(size, PLAN_BYTES);
}

/* A debugger takes its breakpoints out again, and a hop is aimed anew for each detour. */
static size_t stable_bytes(const struct surroundings *around, const uint8_t *pristine)
{
	const struct plan_input *plan = &around->plan;
	size_t size = 0;

	while (size < plan->readable &&
	       (!pristine || plan->original[size] == pristine[size] || size + ARCH_HOP_SIZE > plan->readable ||
		!arch_is_breakpoint(plan->original + size)))
		size++;
	return unclaimed_bytes(plan->address, size, CLAIM_HOP);
}

static void describe_functions(struct surroundings *around)
{
	const struct module *module = around->module;
	struct plan_input *plan = &around->plan;
	uintptr_t start = function_start(module, around->function);

	plan->lead_limit = around->site->resumed_at ?: PLAN_BYTES;
	if (start != plan->address)
		plan->before = module_text(module, start, plan->address - start);
	plan->in_function = plan->in_functions = function_end(module, around->function) - plan->address;
	for (struct function *next = around->function;
	     plan->in_functions < ARCH_PATCH_MAX && (next = function_next(module, next)) &&
	     function_start(module, next) == plan->address + plan->in_functions;) {
		plan->starts |= 1U << plan->in_functions;
		plan->in_functions += next->size;
	}
}

struct refusal surroundings_read(struct surroundings *around, struct site *site, size_t batch_size)
{
	struct module *module = module_at(site->hot.address);
	const uint8_t *pristine = module ? module_text(module, site->hot.address, PLAN_BYTES).bytes : NULL;
	struct plan_input *plan = &around->plan;

	*around = (struct surroundings){
		{.address = site->hot.address,
		 .one_way_in = one_way_in,
		 .window = window,
		 .facts = facts,
		 .dead_after = dead_after,
		 .is_branch_target = is_target,
		 .find_padding = find_padding,
		 .find_hop_page = find_hop_page},
		site,
		module,
		module ? function_at(module, site->hot.address) : NULL,
		!site->resumed_at,
	};
	plan->readable = readable_at(module, plan->address);
	if (!plan->readable)
		return refuse(ENOTSUP, "its code is no longer mapped");
	if (module && module->is_vdso && !text_is_writable(plan->address))
		return refuse(ENOTSUP, "it lies in the vDSO, which this kernel does not let a process change");
	memcpy(plan->original, (void *)plan->address, plan->readable);
	if (!pristine || site->patch.length || memcmp(plan->original, pristine, plan->readable) != 0)
		read_unpatched(plan->address, plan->original, plan->readable);
	memcpy(plan->future, plan->original, PLAN_BYTES);
	around->movable = movable_bytes(module, plan->address, PLAN_BYTES, &around->why_pinned);
	if (!around->movable)
		return refuse(ENOTSUP, around->why_pinned);
	plan->stable = MIN(stable_bytes(around, pristine), around->movable);
	plan->owned = plan->readable;
	plan->in_module = module;
	plan->guarded = !module || arch_text_protection(module->headers, module->header_count, module->bias);
	if (module && around->function)
		describe_functions(around);
	plan->is_go = around->function && around->function->flags & FUNCTION_GO;
	plan->is_entry = site->hot.entry && !plan->is_go;
	plan->is_exit = plan->is_go && !(around->function->flags & FUNCTION_GO_ASSEMBLY); /* it has no data */
	EACH_HOOK_OF_SITE(site, hook) {
		plan->is_exit |= hook->group->probe->runs_last && !site->hot.entry;
		if (hook_assist(hook) && hook_assist(hook)->kind >= ASSIST_RETURN) {
			plan->is_exit = true;
			plan->spare = hook_assist(hook)->spare;
		}
	}
	for (size_t back = ARCH_HOP_SIZE - 1; (plan->is_go || site_has_assists(site)) && back; back--) {
		const struct site *behind = site_find(plan->address - back);

		if (behind && (plan->is_go ? behind->hooks && !behind->hot.entry : site_has_assists(behind)))
			plan->behind = back;
	}
	plan->has_lines = module && module_has_lines(module);
	plan->is_from_llvm = module && module_has_llvm_lines(module);
	plan->in_place = (!module || module->is_vdso || module_segment(module, plan->address, PF_W)) &&
			 !text_is_replaceable(plan->address);
	plan->frugal = module && !__atomic_load_n(&module->has_branch_targets, __ATOMIC_ACQUIRE) &&
		       is_too_large_to_search(module, plan->address, batch_size);
	return NOT_REFUSED;
}

static bool claim_hop(const struct surroundings *around, uintptr_t hop, size_t offset)
{
	if (!hop || site_hop(around->site, hop))
		return true;
	go_sites_need_signals |= around->plan.is_go && is_in_text(hop);
	return (is_in_text(hop) || hop_page_map(hop)) && claim_bytes(hop, ARCH_HOP_SIZE, CLAIM_HOP) &&
	       made_code_add_hop(hop, around->plan.address + offset, module_at(hop)) &&
	       site_add_detour(around->site, (struct detour){.code = hop, .key = offset, .is_hop = true});
}

bool surroundings_claim(const struct surroundings *around, const struct plan *plan)
{
	size_t inside = around->plan.in_function;

	for (const struct plan_branch *branch = plan->branches; branch < plan->branches + COUNT_OF(plan->branches);
	     branch++) {
		size_t at = branch->offset + branch->lead;

		if (branch->span && !claim_hop(around, branch->hop, at))
			return false;
		for (size_t i = 0; branch->span && i < COUNT_OF(branch->twins); i++)
			if (!claim_hop(around, branch->twins[i], at))
				return false;
	}
	return !inside || plan->depends <= inside ||
	       claim_bytes(around->plan.address + inside, plan->depends - inside, CLAIM_HELD);
}
