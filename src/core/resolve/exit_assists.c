#include "core/resolve/exit_assists.h"

#include "core/modules/dynamic.h"
#include "core/modules/find_functions.h"
#include "core/modules/symbols.h"
#include "core/resolve/exits.h"

static uintptr_t exported_code(struct module *module, const char *name)
{
	for (uint32_t number = 0; (number = symbol_find(module, name, number));) {
		struct symbol symbol = symbol_get(module, number);
		uintptr_t address = module->bias + symbol.elf->st_value;

		if (!symbol.exported || symbol_is_old(module, symbol))
			continue;
		if (ELF64_ST_TYPE(symbol.elf->st_info) != STT_GNU_IFUNC)
			return address;
		return module->ifunc_choice ? module->ifunc_choice(module, address) : arch_call_ifunc(address);
	}
	return 0;
}

/* What the loader will most likely put into the slot. A hit goes by what it finds there. */
static uintptr_t expected_binding(const struct module *user, uintptr_t slot)
{
	const char *name = user->is_offline ? NULL : dynamic_import_at(user, slot);
	uintptr_t address = 0;

	for (struct module *module = modules; name && module && !address; module = module->next)
		if (!module->is_offline && !module->is_vdso && module->is_apart == user->is_apart)
			address = exported_code(module, name);
	return address;
}

static void find_callee(struct exit_search *search, const struct code_exit *exit, struct found_assist *jump)
{
	struct module *module = jump->match.module;
	uintptr_t target = exit->target;
	struct function *callee;

	if (exit->way == WAY_INDIRECT || !function_entered_at(module, target)) {
		jump->assist.slot = exit->way == WAY_INDIRECT ? target : import_slot_at(module, target);
		target = jump->assist.slot ? expected_binding(module, jump->assist.slot) : 0;
		module = target ? module_at(target) : NULL;
	}
	callee = module && !functions_load(module) ? function_entered_at(module, target) : NULL;
	if (!callee)
		return;
	jump->assist.target = function_start(module, callee);
	jump->target_module = module;
	search->failed |= match_add(&search->callees, match_function(module, callee)) != 0;
}

static void add(struct exit_search *search, const struct found_assist *found)
{
	search->failed |= !vec_append(search->found, found, sizeof *found);
}

static void add_exit(struct exit_search *search, const struct found_assist *arrival, const struct code_exit *exit)
{
	static const uint8_t kinds[] = {
		[WAY_RETURN] = ASSIST_RETURN, [WAY_JUMP] = ASSIST_JUMP, [WAY_INDIRECT] = ASSIST_JUMP_INDIRECT};
	struct module *module = arrival->match.module;
	struct found_assist found = {{exit->address, module, function_at(module, exit->address), module},
				     arrival->assist};

	found.assist.kind = kinds[exit->way];
	found.assist.route = exit->route;
	found.assist.spare = exit->spare;
	found.assist.is_plain_return = exit->is_plain_return;
	if (exit->way != WAY_RETURN)
		find_callee(search, exit, &found);
	add(search, &found);
}

const char *exit_search_add(struct exit_search *search, const struct match *entry, enum exit_need need)
{
	struct found_assist arrival = {*entry, {.kind = ASSIST_ARRIVAL, .need = need}};
	uint64_t *seen = hash_map_put(&search->seen, entry->address);
	const char *why;

	if (!entry->function)
		return EXITS_REFUSAL("nothing tells where it ends");
	search->failed |= !seen;
	if (!seen || ((*seen)++ && !need))
		return NULL;
	why = exits_find(entry->module, entry->function, &search->exits);
	if (why)
		return why;
	arrival.assist.function = function_start(entry->module, entry->function);
	arrival.assist.size = entry->function->size;
	arrival.assist.inset = entry->address - arrival.assist.function;
	add(search, &arrival);
	VEC_EACH(&search->exits, const struct code_exit, exit)
		add_exit(search, &arrival, exit);
	return NULL;
}

int exit_search_finish(struct exit_search *search)
{
	for (size_t i = 0; i < VEC_COUNT(&search->callees, struct match); i++) {
		struct match callee = *VEC_AT(&search->callees, struct match, i);

		if (!callee.refusal.why)
			exit_search_add(search, &callee, EXITS_UNWANTED);
	}
	hash_map_free(&search->seen);
	vec_free(&search->exits);
	vec_free(&search->callees);
	return search->failed ? out_of_memory() : 0;
}

static int by_place(const void *a, const void *b)
{
	const struct found_assist *first = a, *second = b;

	if (first->match.address != second->match.address)
		return COMPARE(first->match.address, second->match.address);
	if (first->assist.kind != second->assist.kind)
		return COMPARE(first->assist.kind, second->assist.kind);
	return COMPARE(first->assist.function, second->assist.function);
}

static void keep_greater_need(void *kept, const void *other, const void *unused)
{
	struct assist *assist = &((struct found_assist *)kept)->assist;

	(void)unused;
	assist->need = MAX(assist->need, ((const struct found_assist *)other)->assist.need);
}

int assists_sort(struct vec *found)
{
	return vec_sort_unique(found, sizeof(struct found_assist), by_place, keep_greater_need, NULL) ? 0
												      : out_of_memory();
}
