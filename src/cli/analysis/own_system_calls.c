#include "cli/analysis/own_system_calls.h"

#include <errno.h>
#include <sys/syscall.h>

#include "arch/system_calls.h"
#include "base/sparse_memory.h"
#include "cli/analysis/found_site.h"
#include "cli/common/sweeps.h"
#include "core/modules/find_functions.h"
#include "core/modules/module_file.h"
#include "core/modules/symbols.h"
#include "core/traps/own_calls.h"

/* The usual libc is watched at its functions. */
static const struct own_calls *own_calls_of(const struct process_modules *process, const struct mirror *mirror)
{
	static const struct own_calls none, unknown = {.is_incomplete = true};
	static struct hash_map known;
	struct module *module = mirror ? mirror->module : NULL;
	bool is_usual = process->runtime.is_usual;
	uint64_t *kept = module ? hash_map_put(&known, 2 * mirror->number + is_usual) : NULL;
	struct own_calls *calls;

	if (module &&
	    (module->is_vdso || module->is_own || (is_usual && module_is_system(module) && !module->is_apart)))
		return &none;
	if (kept && *kept)
		return (const struct own_calls *)*kept;
	calls = kept && !module_open(module) ? allocate_for_good(sizeof *calls) : NULL;
	if (!calls)
		return &unknown;
	own_calls_search(module, !is_usual, next_system_call, calls);
	*kept = (uintptr_t)calls;
	return calls;
}

bool own_calls_may_change_signals(const struct process_modules *process)
{
	VEC_EACH(&process->list, const struct process_module, listed) {
		const struct own_calls *calls = own_calls_of(process, listed->mirror);

		if (calls->is_incomplete || (calls->may_change_signals && process->runtime.is_usual))
			return true;
	}
	return false;
}

static bool is_watched(const struct runtime *runtime, long number)
{
	switch (number) {
	case ANY_SYSTEM_CALL:
	case SYS_seccomp:
	case SYS_prctl:
	case SYS_execve:
	case SYS_execveat:
	case SYS_clone:
	case SYS_clone3:
	case SYS_userfaultfd:
	case SYS_ioctl:
		return true;
#ifdef SYS_vfork
	case SYS_vfork:
#endif
	case SYS_rt_sigaction:
	case SYS_rt_sigprocmask:
	case SYS_sigaltstack:
	case SYS_exit_group:
		return !runtime->is_usual;
	case SYS_brk: /* no import shows whether it calls sbrk() itself; musl's moves nothing */
		return runtime->is_static && runtime->libc == LIBC_GLIBC;
	default:
		return number == SYS_mmap && runtime_hides_libraries(runtime);
	}
}

/* Code that is in no function is not taken for the start of one. */
static void add_site(struct module *module, const struct own_call *call, struct vec *sites)
{
	struct found_site site = {match_inside(module, call->address), .function = call->number};

	site.match.entry = site.match.function ? site.match.entry : 0;
	if (!site.match.refusal.why && site.match.address == call->address)
		vec_append(sites, &site, sizeof site);
}

/* A second libc, and libprobe.so, are left alone. */
static bool is_left_alone(const struct runtime *runtime, const struct process_module *listed)
{
	const struct module *module = listed->mirror ? listed->mirror->module : NULL;

	return !module || (runtime->is_usual && module_is_system(module)) || starts_with(listed->name, "libprobe");
}

size_t find_system_calls_to_watch(const struct process_modules *process, struct vec *sites)
{
	size_t count = 0;

	VEC_EACH(&process->list, const struct process_module, listed) {
		const struct vec *calls = &own_calls_of(process, listed->mirror)->list;

		if (!calls->size || is_left_alone(&process->runtime, listed))
			continue;
		VEC_EACH(calls, const struct own_call, call) {
			if (!is_watched(&process->runtime, call->number) ||
			    (process->runtime.is_usual && own_call_starts_leak_checker(listed->mirror->module, call)))
				continue;
			count++;
			if (sites && !functions_load(listed->mirror->module))
				add_site(listed->mirror->module, call, sites);
		}
	}
	return count;
}
