#include "cli/analysis/go_sites.h"

#include <sys/syscall.h>

#include "arch/go.h"
#include "arch/system_calls.h"
#include "core/go/locate.h"
#include "core/modules/find_functions.h"
#include "core/modules/module_file.h"
#include "core/modules/symbols.h"
#include "core/resolve/go_rules.h"

#define SPARE_WORDS 6 /* in m.tls, of which the runtime uses at most the first */

static bool waits_for_end(const struct found_site *site)
{
	return match_is_go(&site->match) && (site->kind == SITE_FUNCTION || site->skips_loop);
}

bool go_add_exits(struct vec *sites)
{
	struct vec exits = {0};
	bool good = true;

	for (size_t i = 0, count = VEC_COUNT(sites, struct found_site); good && i < count; i++) {
		struct found_site entry = *VEC_AT(sites, struct found_site, i);

		exits.size = 0;
		good = !waits_for_end(&entry) || !go_find_exits(entry.match.module, entry.match.function, &exits);
		VEC_EACH(&exits, const struct go_exit, exit) {
			struct found_site site = {{exit->address, entry.match.module, exit->function},
						  entry.function,
						  .kind = exit->is_after ? SITE_GO_AFTER : SITE_GO_EXIT,
						  .frame_size = exit->frame_size};

			good = good && vec_append(sites, &site, sizeof site);
		}
	}
	vec_free(&exits);
	return good;
}

static struct function *runtime_function(struct module *module, const char *name)
{
	for (uint32_t symbol = 0; (symbol = symbol_find(module, name, symbol));) {
		struct function *function =
			function_at(module, module->bias + symbol_get(module, symbol).elf->st_value);

		if (function && function->flags & FUNCTION_GO)
			return function;
	}
	return NULL;
}

static struct module *find_runtime(void)
{
	struct module *module;

	for (module = modules; module; module = module->next)
		if (module->file.is_go)
			module_open(module);
	module = go_module();
	return ARCH_PROBES_GO && module && !module->go_fault && !functions_load(module) ? module : NULL;
}

static bool has_cgo(struct module *module)
{
	return runtime_function(module, "crosscall2");
}

static uint16_t member_offset(const struct module *module, const char *before, const char *name)
{
	uint64_t offset = go_member_offset(&module->file, module->go.types - module->bias, before, name);

	return offset <= UINT16_MAX && offset % sizeof(uintptr_t) == 0 ? offset : 0;
}

/* Releases move these members. The program has descriptors of the runtime's types, also when it is stripped. */
static struct go_answer find_layout(struct module *module)
{
	static struct go_answer last;
	static uint64_t last_of;

	if (last_of == module_fingerprint(module))
		return last;
	last_of = module_fingerprint(module);
	last = (struct go_answer){.id_in_g = member_offset(module, "stackLock", "goid"),
				  .words_in_m = member_offset(module, "sigmask", "tls"),
				  .goroutine_in_m = member_offset(module, "mstartfn", "curg"),
				  .has_cgo = has_cgo(module)};
	if (!last.words_in_m || last.goroutine_in_m < last.words_in_m + (SPARE_WORDS + 1) * sizeof(uintptr_t))
		last.id_in_g = 0;
	return last;
}

void go_refuse_sites(struct vec *sites)
{
	struct module *module = find_runtime();
	struct go_answer layout = module ? find_layout(module) : (struct go_answer){.has_cgo = true};

	VEC_EACH(sites, struct found_site, site) {
		if (match_is_go(&site->match) && !layout.id_in_g)
			site->match = match_refused(site->match, ENOTSUP,
						    "its Go runtime keeps goroutines in a way that is not known");
		else if (!match_is_go(&site->match) && !layout.has_cgo)
			site->match = match_refused(site->match, ENOTSUP,
						    "in a Go program without cgo, only Go code can be probed");
	}
}

static bool is_in_runtime(const struct found_site *site)
{
	struct go_function go;

	return go_function_at(&site->match.module->go, site->match.address, &go) && starts_with(go.name, "runtime.");
}

struct go_answer go_runtime_answer(const struct vec *sites)
{
	struct module *module = find_runtime();
	struct go_answer answer = module ? find_layout(module) : (struct go_answer){0};

	VEC_EACH(sites, const struct found_site, site) {
		if (!waits_for_end(site))
			continue;
		answer.keeps_calls = true;
		answer.keeps_runtime_calls = answer.keeps_runtime_calls || is_in_runtime(site);
	}
	return answer;
}

static bool matters_to_agent(long number)
{
	return number == ANY_SYSTEM_CALL || number == SYS_execve || number == SYS_execveat || number == SYS_seccomp ||
	       number == SYS_prctl || number == SYS_rt_sigprocmask;
}

/* A site inside assembly is refused to users, but one at such an instruction needs no register to be free. */
static bool add_system_calls(struct module *module, const struct go_function *go, struct vec *sites)
{
	struct code_view code = module_text(module, go->start, go->end - go->start);

	for (size_t at = 0; (at = arch_find_system_call(code, at)) < code.size; at++) {
		struct found_site site = {.function = GO_ENTERS_KERNEL};

		if (!matters_to_agent(arch_system_call_number(code, at)))
			continue;
		site.match = match_inside(module, code.address + at);
		if (site.match.refusal.why || go_package_holds_scratch(module, go))
			site = (struct found_site){{code.address + at, module}, GO_ENTERS_KERNEL_UNSEEN};
		if (!vec_append(sites, &site, sizeof site))
			return false;
	}
	return true;
}

bool go_runtime_sites(struct vec *sites)
{
	struct module *module = find_runtime();
	const struct {
		enum go_watch watch;
		const char *name;
	} places[] = {
		{GO_HANDLES_SIGNALS, module && has_cgo(module) ? "runtime.cgoSigtramp" : "runtime.sigtramp"},
		{GO_FINDS_G, ARCH_GO_FINDS_G},
		{GO_RECOVERS, "runtime.deferreturn"},
		{GO_ENDS_GOROUTINE, "runtime.goexit1"},
		{GO_ENDS_GOROUTINE, "runtime.coroexit"},
		{GO_SCHEDULES, "runtime.gogo"},
		{GO_FORKS, "syscall.runtime_BeforeFork"},
		{GO_MAKES_SYSTEM_CALL, "syscall.RawSyscall6"},
		{GO_MAKES_SYSTEM_CALL, "syscall.runtime_doAllThreadsSyscall"},
		{GO_EXITS, "runtime.exit"},
	};

	for (size_t i = 0; module && i < COUNT_OF(places); i++) {
		struct function *function = runtime_function(module, places[i].name);

		if (function &&
		    !vec_append(sites, &(struct found_site){match_function(module, function), places[i].watch},
				sizeof(struct found_site)))
			return false;
	}
	for (uint32_t i = 0; module && i < module->go.count; i++) {
		struct go_function go;

		if (go_function_get(&module->go, i, &go) && go.flags & GO_ASSEMBLY && !go_is_system_code(&go) &&
		    !add_system_calls(module, &go, sites))
			return false;
	}
	return true;
}
