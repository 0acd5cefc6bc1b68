#include "core/resolve/return_safety.h"

#include "base/hash_map.h"
#include "core/flow/reached_code.h"
#include "core/modules/dynamic.h"
#include "core/modules/find_functions.h"
#include "core/modules/module_file.h"
#include "core/modules/symbols.h"
#include "core/resolve/exits.h"
#include "core/resolve/go_rules.h"
#include "core/resolve/jit_runtimes.h"
#include "core/resolve/libunwind.h"

/* A pointer may lead to any function. Reading them takes 20 ms a megabyte, so one search reads no more than this. */
#define SEARCH_BYTES_MAX (8 << 20)
#define STUB_BYTES 16

/* Those that care which module called them come first, and those that return twice or to another place last. */
enum { LOADER_FUNCTIONS = 4, RETURNING_FUNCTIONS = 8 };
static const char *const known[] = {
	"dlopen",
	"dlmopen",
	"dlsym",
	"dlvsym",
	"libc_dlopen_mode",
	"dl_mcount_wrapper",
	"dl_mcount_wrapper_check",
	"Unwind_Backtrace",
	"setjmp",
	"sigsetjmp",
	"vfork",
	"getcontext",
	"swapcontext",
	"mcount",
	"fentry__",
	"Unwind_RaiseException",
	"Unwind_Resume",
	"Unwind_Resume_or_Rethrow",
	"Unwind_ForcedUnwind",
};

/* From a function or an import's word, to code. */
struct jump {
	uintptr_t from, to;
	struct module *module; /* of `to` */
};

/* What a search knows of a function, an import's word or a module. */
enum { SEEN = 1, IS_IMPORT = 2, LEADS_ANYWHERE = 4 };

struct search {
	struct module *module; /* of the function that is being read, */
	uintptr_t reading;     /* and its start */
	struct hash_map marks;
	struct vec jumps;
	struct vec readers; /* of struct match */
	struct exit_search exits;
	size_t allowance; /* bytes of code that may still be read for readers */
	bool jumps_unknown, failed;
};

/* Returns whether that is news. */
static bool mark(struct search *search, uintptr_t key, unsigned what)
{
	uint64_t *marks = hash_map_put(&search->marks, key);
	bool is_news = marks && !(*marks & what);

	search->failed |= !marks;
	if (marks)
		*marks |= what;
	return is_news;
}

static bool leads_anywhere(const struct search *search, uintptr_t key)
{
	return hash_map_get(&search->marks, key) & LEADS_ANYWHERE;
}

static bool is_known_name(const char *name, size_t first)
{
	name += strspn(name, "_");
	for (size_t i = first; i < COUNT_OF(known); i++)
		if (*name == *known[i] && strcmp(name, known[i]) == 0)
			return true;
	return false;
}

static bool is_known(const struct module *module, const struct function *function, size_t first)
{
	return function->symbol && is_known_name(symbol_get(module, function->symbol).name, first);
}

static bool returns_plainly(const struct module *module, const struct function *function)
{
	return !is_known(module, function, RETURNING_FUNCTIONS);
}

/* Such a function's pointer leads only to its twin in a static program, which is guarded or is told the caller. */
static bool is_of_loader(const struct module *module, const struct function *function)
{
	return module_is_system(module) && is_known(module, function, 0) &&
	       !is_known(module, function, LOADER_FUNCTIONS);
}

static void add_jump(struct search *search, struct jump jump)
{
	search->failed |= !vec_append(&search->jumps, &jump, sizeof jump);
}

static void note_jump(void *context, uintptr_t target)
{
	struct search *search = context;

	add_jump(search, (struct jump){search->reading, target, search->module});
}

static void add_reader(struct search *search, struct module *module, struct function *function)
{
	search->failed |= match_add(&search->readers, match_function(module, function)) != 0;
}

/* With its exits watched too, the calls that lose their stub there are not missed. */
static void add_guard(struct search *search, const struct match *reader)
{
	struct found_assist guard = {*reader, {.kind = ASSIST_GUARD}};

	if (!reader->entry || reader->refusal.why || match_is_go(reader))
		return;
	search->failed |= !vec_append(search->exits.found, &guard, sizeof guard);
	if (returns_plainly(reader->module, reader->function))
		exit_search_add(&search->exits, reader, EXITS_UNWANTED);
}

static void note_any_jump(void *any, uintptr_t target)
{
	(void)target;
	*(bool *)any = true;
}

static bool is_programs(const struct module *module)
{
	return !module_is_system(module) && !module->is_own && !module->is_dependency && !module->is_offline &&
	       !module->is_vdso;
}

/* Listing a module's functions takes long, so that waits until the code alone shows a reader or a jump. */
static void follow_export(struct search *search, uintptr_t slot, struct module *module, const char *name)
{
	for (uint32_t number = 0; (number = symbol_find_export(module, name, number));) {
		const Elf64_Sym *symbol = symbol_get(module, number).elf;
		uintptr_t address = module->bias + symbol->st_value;
		bool jumps = false;
		unsigned facts;

		if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
			mark(search, slot, LEADS_ANYWHERE);
		if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || module_open(module))
			continue;
		facts = arch_scan_function(module_text(module, address, symbol->st_size), NULL, 0, note_any_jump,
					   &jumps);
		if ((jumps || facts & (FACT_READS_CALLER | FACT_JUMPS_UNKNOWN)) && !functions_load(module))
			add_jump(search, (struct jump){slot, address, module});
	}
}

/* libc's IFUNCs choose among functions for strings and clocks, and its switches of context bear a stub. */
static void follow_system_export(struct search *search, uintptr_t slot, struct module *module, const char *name)
{
	for (uint32_t number = 0; (number = symbol_find_export(module, name, number));) {
		const Elf64_Sym *symbol = symbol_get(module, number).elf;

		if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && !is_known_name(name, RETURNING_FUNCTIONS) &&
		    !functions_load(module))
			add_jump(search, (struct jump){slot, module->bias + symbol->st_value, module});
	}
}

/* Returns whether the loader fills this word with an import, and follows all that it may be bound to. */
static bool follow_import(struct search *search, struct module *user, uintptr_t from, uintptr_t slot)
{
	const char *name = slot && mark(search, slot, SEEN) ? dynamic_import_at(user, slot) : NULL;
	bool is_defined = false;

	if (name)
		mark(search, slot, IS_IMPORT);
	if (!slot || !(hash_map_get(&search->marks, slot) & IS_IMPORT))
		return false;
	add_jump(search, (struct jump){from, slot});
	if (!name)
		return true;
	for (struct module *module = modules; module; module = module->next) {
		is_defined |= symbol_find_export(module, name, 0) != 0;
		if (is_programs(module))
			follow_export(search, slot, module, name);
		else if (module_is_system(module) && !module->is_offline)
			follow_system_export(search, slot, module, name);
	}
	if (!is_defined)
		mark(search, slot, LEADS_ANYWHERE);
	return true;
}

/* With -fno-plt a tail call goes through such a word itself, which the loader has protected. */
static void note_mention(void *context, uintptr_t target, bool taken, uintptr_t source)
{
	struct search *search = context;
	const Elf64_Phdr *protected = module_header(search->module, PT_GNU_RELRO);

	(void)source;
	if (taken && (protected ? target - search->module->bias - protected->p_vaddr < protected->p_memsz
				: module_segment(search->module, target, PF_W) != NULL))
		follow_import(search, search->module, search->reading, target);
}

static bool is_cold_reader(const struct module *module, uintptr_t target)
{
	struct function *part = function_at(module, target);

	return part && part->flags & FUNCTION_FRAGMENT && function_scan(module, part, NULL, NULL) & FACT_USES_SLOT;
}

/* An indirect jump may also be a switch's, or go through an import's word. */
static bool passes_by_pointer(struct search *search, struct function *function)
{
	struct vec exits = {0};
	bool passes = exits_find(search->module, function, &exits);

	VEC_EACH(&exits, const struct code_exit, exit)
		passes |= exit->way == WAY_INDIRECT &&
			  !follow_import(search, search->module, search->reading, exit->target);
	vec_free(&exits);
	return passes;
}

/* Returns whether the function or a part of it reads its caller. Its jumps are to be followed. */
static bool visit(struct search *search, struct module *module, struct function *function)
{
	size_t earlier = VEC_COUNT(&search->jumps, struct jump);
	unsigned facts;
	bool first;

	search->module = module;
	search->reading = function_start(module, function);
	first = mark(search, search->reading, SEEN);
	facts = function_scan(module, function, first ? note_jump : NULL, search);
	search->allowance += first ? function->size : 0; /* it need not be read again */
	for (size_t i = earlier; i < VEC_COUNT(&search->jumps, struct jump); i++)
		if (is_cold_reader(module, VEC_AT(&search->jumps, struct jump, i)->to))
			function->flags |= FACT_READS_CALLER;
	/* Such code takes no guard, so it counts as a part of the function. */
	if (VEC_COUNT(&search->jumps, struct jump) > earlier && jumps_to_unknown_reader(module, function))
		function->flags |= FACT_READS_CALLER;
	if (!returns_plainly(module, function)) {
		search->jumps.size = earlier * sizeof(struct jump);
		return true;
	}
	if (first && facts & FACT_JUMPS_UNKNOWN) {
		search->jumps_unknown = true;
		if (!module_is_system(module))
			arch_scan_mentions(function_code(module, function), note_mention, search);
		if (!is_of_loader(module, function) && passes_by_pointer(search, function))
			mark(search, search->reading, LEADS_ANYWHERE);
	}
	return (facts | function->flags) & FACT_READS_CALLER || is_known(module, function, 0);
}

static void guard_loader_functions(struct search *search)
{
	for (struct module *module = modules; module; module = module->next) {
		for (size_t i = 0; i < LOADER_FUNCTIONS && !module->is_offline; i++) {
			uintptr_t address = symbol_export(module, known[i]);

			if (address && !functions_load(module) && function_at(module, address))
				add_reader(search, module, function_at(module, address));
		}
	}
}

/* Returns the function that the jump leads into, or NULL if there is no more to follow. */
static struct function *follow(struct search *search, struct jump jump)
{
	struct function *function = function_at(jump.module, jump.to);
	uintptr_t slot;

	/* Stubs with no unwind table may be taken for a part of the function before them. */
	if (function && !(function->flags & FUNCTION_FRAGMENT) && jump.to == function_start(jump.module, function))
		return function;
	slot = arch_import_slot(module_text(jump.module, jump.to, STUB_BYTES));
	search->jumps_unknown |= slot || !function;
	if (follow_import(search, jump.module, jump.from, slot))
		return NULL;
	/* libc's own IFUNCs choose among functions for strings. */
	if (slot && module_is_system(jump.module))
		return NULL;
	if (slot || !function)
		mark(search, jump.from, LEADS_ANYWHERE);
	return function;
}

/* Follows the tail calls of the functions visited so far, and marks those from which one goes through a pointer. */
static void follow_jumps(struct search *search)
{
	for (size_t i = 0; i < VEC_COUNT(&search->jumps, struct jump); i++) {
		struct jump jump = *VEC_AT(&search->jumps, struct jump, i);
		struct function *function = jump.module ? follow(search, jump) : NULL;

		if (!function)
			continue;
		VEC_AT(&search->jumps, struct jump, i)->to = function_start(jump.module, function);
		if (visit(search, jump.module, function))
			add_reader(search, jump.module, function);
	}
	for (bool has_news = true; has_news;) {
		has_news = false;
		VEC_EACH(&search->jumps, const struct jump, jump)
			has_news |= leads_anywhere(search, jump->to) && mark(search, jump->from, LEADS_ANYWHERE);
	}
}

static size_t code_size(const struct module *module)
{
	size_t size = 0;

	for (const Elf64_Phdr *header = module->headers; header < module->headers + module->header_count; header++)
		if (header->p_type == PT_LOAD && header->p_flags & PF_X)
			size += header->p_filesz;
	return size;
}

/* Returns false if some of the module's readers may have no guard. */
static bool guard_all_readers(struct search *search, struct module *module)
{
	if (!module || !is_programs(module) || !mark(search, (uintptr_t)module, SEEN))
		return true;
	if (code_size(module) > search->allowance || functions_load(module))
		return false;
	search->allowance -= code_size(module);
	EACH_FUNCTION(module, function)
		if (!(function->flags & FUNCTION_GO) &&
		    function_scan(module, function, NULL, NULL) & FACT_READS_CALLER &&
		    returns_plainly(module, function) && !is_sanitizers_own(module, function))
			add_reader(search, module, function);
	return true;
}

static bool guard_modules_since(struct search *search, uint64_t serial)
{
	bool is_whole = true;

	for (struct module *module = modules; module; module = module->next)
		is_whole &= module->serial <= serial || guard_all_readers(search, module);
	return is_whole;
}

/* A pointer most often leads into the jump's own module, so those come first. */
static void guard_against_pointers(struct search *search, struct vec *matches)
{
	bool any = false, is_whole = true;

	VEC_EACH(matches, struct match, match) {
		if (match->refusal.why || match_is_go(match) ||
		    (match->function && !leads_anywhere(search, function_start(match->module, match->function))))
			continue;
		any = match->passes_by_pointer = true;
		is_whole &= guard_all_readers(search, match->module);
	}
	if (any)
		is_whole &= guard_modules_since(search, 0);
	VEC_EACH(matches, struct match, match)
		match->lacks_guards = match->passes_by_pointer && !is_whole;
	search->jumps_unknown |= any;
}

static bool is_function_start(const struct match *match)
{
	return match->function && !(match->function->flags & FUNCTION_FRAGMENT) &&
	       match->address - match->inset == function_start(match->module, match->function);
}

static struct refusal check_match(const struct match *match)
{
	if (!match->entry && is_function_start(match))
		return refuse(ENOTSUP, "no call leads to it, so it has no return; use an entry probe");
	if (!match->entry || match->note)
		return refuse(EINVAL, "a return probe needs a function's entry");
	if (match->function && is_leak_checker(match->module, match->function))
		return refuse(ENOTSUP, "a sanitizer may run it on a thread with no TLS of its own; use an entry probe");
	if (match->function && !returns_plainly(match->module, match->function))
		return refuse(ENOTSUP, "it returns twice, or not as a function does; use an entry probe");
	return NOT_REFUSED;
}

static void choose(struct search *search, struct match *match, enum exit_need need)
{
	bool reads_caller = match->function && !match_is_go(match) && visit(search, match->module, match->function);
	const char *why;

	/* The agent keeps Go's calls by goroutine, and needs no assists. */
	if (match_is_go(match)) {
		match->refusal = refuse(ENOTSUP, go_find_exits(match->module, match->function, NULL));
		match->exit_need = EXITS_NEEDED;
		return;
	}
	if (reads_caller || (match->function && is_ocaml_function(match->module, match->function)))
		need = EXITS_NEEDED;
	else if (!need && match->module && match->module->is_offline && is_runtime(match->module))
		need = EXITS_WANTED;
	why = need ? exit_search_add(&search->exits, match, need) : NULL;
	match->exit_need = why ? EXITS_UNWANTED : need;
	if (why && need == EXITS_NEEDED)
		match->refusal = refuse(ENOTSUP, why);
	else if (reads_caller)
		add_reader(search, match->module, match->function);
}

static int finish_search(struct search *search)
{
	int error;

	VEC_EACH(&search->readers, const struct match, reader)
		add_guard(search, reader);
	error = exit_search_finish(&search->exits);
	hash_map_free(&search->marks);
	vec_free(&search->jumps);
	vec_free(&search->readers);
	return !error && search->failed ? out_of_memory() : error;
}

static enum exit_need need_of_program(enum exit_need at_least)
{
	if (throws_through_libunwind())
		return EXITS_NEEDED;
	return !at_least && runtime_is_loaded() ? EXITS_WANTED : at_least;
}

int return_safety_check(struct vec *matches, enum exit_need everywhere, struct vec *assists)
{
	struct search search = {.exits.found = assists, .allowance = SEARCH_BYTES_MAX};

	everywhere = need_of_program(everywhere);
	VEC_EACH(matches, struct match, match) {
		if (!match->refusal.why)
			match->refusal = check_match(match);
		if (!match->refusal.why)
			choose(&search, match, everywhere);
	}
	follow_jumps(&search);
	/* Otherwise no call ever has a stub. */
	if (everywhere != EXITS_NEEDED)
		guard_against_pointers(&search, matches);
	if (search.jumps_unknown)
		guard_loader_functions(&search);
	return finish_search(&search);
}

int return_safety_extend(uint64_t since, struct vec *assists, bool *lacks_guards)
{
	struct search search = {.exits.found = assists, .allowance = SEARCH_BYTES_MAX};

	*lacks_guards |= !guard_modules_since(&search, since);
	return finish_search(&search);
}

bool return_safety_reach(const struct match *match, struct hash_map *readers)
{
	struct search search = {0};
	bool is_whole;

	if (!match->function)
		return false;
	visit(&search, match->module, match->function);
	follow_jumps(&search);
	is_whole = !leads_anywhere(&search, function_start(match->module, match->function));
	VEC_EACH(&search.readers, const struct match, reader) {
		uint64_t *is_reached = hash_map_put(readers, reader->address);

		is_whole &= is_reached != NULL;
		if (is_reached)
			*is_reached = true;
	}
	search.readers.size = 0;
	return !finish_search(&search) && is_whole;
}

void return_safety_preview(struct match *match, enum exit_need everywhere)
{
	struct vec assists = {0};
	struct search search = {.exits.found = &assists};

	match->refusal = check_match(match);
	if (!match->refusal.why)
		choose(&search, match, need_of_program(everywhere));
	search.exits.callees.size = search.readers.size = 0;
	finish_search(&search);
	vec_free(&assists);
}
