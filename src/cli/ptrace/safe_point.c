/*
 * No thread is borrowed in the loader or in our own code. One that is to call libc must also hold no lock that
 * malloc(), dlopen() or pthread_create() takes, and be in no signal handler, which may have interrupted anything.
 *
 * For other work a handler will do, if all that it interrupted can be seen. That may lie in bytes to be patched: the
 * agent never takes a borrowed thread to be alone, so each instruction stays a valid way in.
 */
#include "cli/ptrace/safe_point.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "cli/ptrace/remote_exports.h"
#include "cli/ptrace/remote_stack.h"

#define PRELOAD_LIBRARY "libprobe-preload.so"
#define AGENT_COPY "memfd:probe-session-"
#define OWN_LIBRARY "libprobe.so" /* which may hold a lock that it also takes when a library is loaded */
#define LOADER_STATE_MAX 65536

static const char *const allocator_functions[] = {
	"malloc",	  "free",    "calloc",	    "realloc",	    "memalign",		  "aligned_alloc",
	"posix_memalign", "valloc",  "pvalloc",	    "free_sized",   "free_aligned_sized", "mallinfo",
	"mallinfo2",	  "mallopt", "malloc_trim", "malloc_stats", "malloc_info",	  "malloc_usable_size",
	"mallocx",	  "rallocx", "xallocx",	    "dallocx",	    "sdallocx",		  "mallctl",
};

/* libc's other functions that hold such locks. */
static const char *const locking_functions[] = {
	"fork",	  "_Fork",   "vfork",	"pthread_create", "__cxa_atexit", "__register_atfork",
	"dlopen", "dlmopen", "dlclose", "dlsym",	  "dlvsym",	  "dlerror",
};

/* libc makes these with a lock held, or while a thread is half made. */
static const long doubtful_calls[] = {
	SYS_mmap,	    SYS_munmap,
	SYS_mremap,	    SYS_mprotect,
	SYS_madvise,	    SYS_brk,
	SYS_getrandom,	    SYS_sched_getaffinity,
	SYS_clone,	    SYS_clone3,
	SYS_rt_sigprocmask, SYS_openat,
	SYS_close,	    SYS_set_robust_list,
	SYS_rseq,	    SYS_set_tid_address,
	SYS_tgkill,
};

static bool is_listed(const char *name, const char *const *list, size_t count)
{
	while (count && strcmp(list[count - 1], name) != 0)
		count--;
	return count;
}

/* Whether any exported function that starts at this address is on the list. */
static bool starts_listed_function(const struct vec *exports, uintptr_t start, const char *const *list, size_t count)
{
	VEC_EACH(exports, const struct remote_export, export)
		if (export->start == start && is_listed(export->name, list, count))
			return true;
	return false;
}

static bool starts_allocator(const struct vec *exports, const struct remote_export *export)
{
	return export &&
	       starts_listed_function(exports, export->start, allocator_functions, COUNT_OF(allocator_functions));
}

/*
 * An allocator's inner functions have no names in a stripped module, and after a tail call no named one is on the
 * stack. In libc they lie next to the named ones. In any other module that has a malloc(), they could be anywhere.
 */
static enum safety safety_for_libc(struct address_space *space, struct remote_module *module, uintptr_t pc)
{
	const struct vec *exports = remote_exports(space, module);
	const struct remote_export *below = NULL, *above = NULL;
	bool inside;

	VEC_EACH(exports, const struct remote_export, export) {
		if (export->is_function && export->start <= pc)
			below = export;
		else if (export->is_function && !above)
			above = export;
	}
	inside = below && pc < below->end;
	if (inside && (starts_allocator(exports, below) ||
		       starts_listed_function(exports, below->start, locking_functions, COUNT_OF(locking_functions))))
		return UNSAFE;
	if (module->is_libc)
		return !inside && (starts_allocator(exports, below) || starts_allocator(exports, above)) ? UNSAFE
													 : SAFE;
	return remote_export_named(space, module, "malloc") ? LIKELY_SAFE : SAFE;
}

/* Unless preloaded, it is an ELF image in anonymous memory. Its header may have a read-only mapping of its own. */
static bool is_agent(struct address_space *space, uintptr_t pc)
{
	const struct mapping *mapping = maps_find(&space->maps, pc), *previous;
	const struct remote_module *module = space_module(space, pc);

	if (module && (starts_with(module->name, PRELOAD_LIBRARY) || starts_with(module->name, AGENT_COPY)))
		return true;
	if (!mapping || mapping->inode || mapping->start == space->vdso || !(mapping->protection & PROT_EXEC))
		return false;
	previous = maps_find(&space->maps, mapping->start - 1);
	return space_has_elf_header(space, mapping->start) ||
	       (previous && !previous->inode && previous->protection == PROT_READ &&
		space_has_elf_header(space, previous->start));
}

/*
 * The agent holds nothing while it relays a signal to a handler of the program's. If such frames start at `first`, this
 * gives the signal's frame that follows them, and otherwise `first`.
 */
static size_t past_relay(struct address_space *space, const struct remote_stack *stack, size_t first)
{
	const struct remote_module *callee = space_module(space, stack->frames[first - 1]);
	size_t end = first;

	if (!callee || callee->is_libc || callee->start == space->vdso)
		return first;
	while (end < stack->count && is_agent(space, stack->frames[end]))
		end++;
	return end > first && end < stack->count && is_signal_return_at(space, stack->frames[end]) ? end : first;
}

static enum safety safety_of_frame(struct address_space *space, uintptr_t pc, bool is_return, bool calls_libc)
{
	const struct mapping *mapping = maps_find(&space->maps, pc);
	struct remote_module *module = space_module(space, pc);
	uint8_t code[SIGNAL_RETURN_MAX] = {0};

	/* The mappings are out of date, or the walk has gone astray. */
	if (!mapping || (!space_read(space, pc, code, sizeof code) && !space_read(space, pc, code, 1)))
		return is_return ? LIKELY_SAFE : UNSAFE;
	if (arch_is_signal_return(code))
		return calls_libc || !is_return ? UNSAFE : SAFE_IN_HANDLER;
	if (is_agent(space, pc))
		return UNSAFE;
	if (!module)
		return LIKELY_SAFE;
	if (module->is_loader)
		return UNSAFE;
	if (!calls_libc)
		return SAFE;
	return starts_with(module->name, OWN_LIBRARY) ? UNSAFE : safety_for_libc(space, module, pc - is_return);
}

/* Any thread's lock counts: the borrowed one would wait for it, perhaps holding what the owner waits for. */
static bool holds_a_lock(const struct address_space *space, const struct remote_export *loader_state)
{
	static _Alignas(pthread_mutex_t) char state[LOADER_STATE_MAX];
	size_t size = MIN(loader_state->end - loader_state->start, sizeof state);

	if (!space_read(space, loader_state->start, state, size))
		return true;
	for (size_t at = 0; at + sizeof(pthread_mutex_t) <= size; at += _Alignof(pthread_mutex_t)) {
		const struct __pthread_mutex_s *lock = &((const pthread_mutex_t *)(state + at))->__data;

		if (lock->__kind == PTHREAD_MUTEX_RECURSIVE && (lock->__lock == 1 || lock->__lock == 2) &&
		    lock->__owner > 0 && lock->__count && lock->__nusers == 1)
			return true;
	}
	return false;
}

static bool loader_is_locked(struct address_space *space)
{
	/* A loader that was run as a command is the program, as far as the kernel knows. */
	struct remote_module *loader =
		space_module(space, space->loader_start ? space->loader_start : space->program_entry);
	const struct remote_export *state = loader ? remote_export_named(space, loader, "_rtld_global") : NULL;

	return state && holds_a_lock(space, state);
}

/* Conditions, semaphores and joins wait with a bitset. Locks do not. */
static enum safety safety_of_call(const struct remote_syscall *call)
{
	if (call->number == SYS_futex && (call->args[1] & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET)
		return (call->args[1] & FUTEX_CMD_MASK) == FUTEX_WAIT ? LIKELY_SAFE : UNSAFE;
	for (size_t i = 0; i < COUNT_OF(doubtful_calls); i++)
		if (call->number == doubtful_calls[i])
			return UNSAFE;
	return SAFE;
}

/* What the innermost frame adds for work that calls libc. */
static enum safety safety_of_activity(struct address_space *space, uintptr_t pc, const struct remote_syscall *call,
				      bool whole_stack_is_safe)
{
	struct remote_module *module = space_module(space, pc);

	if (call->number >= 0)
		return MAX(safety_of_call(call), whole_stack_is_safe ? LIKELY_SAFE : UNSAFE);
	if (!module || module->is_libc)
		return whole_stack_is_safe ? LIKELY_SAFE : UNSAFE;
	if (remote_export_named(space, module, "malloc"))
		return module->is_program ? LIKELY_SAFE : UNSAFE;
	return SAFE;
}

void prepare_safe_points(struct address_space *space, bool calls_libc)
{
	prepare_to_unwind();
	VEC_EACH(&space->maps.mappings, const struct mapping, mapping) {
		struct remote_module *module =
			mapping->protection & PROT_EXEC ? space_module(space, mapping->start) : NULL;

		if (calls_libc && module && (module->is_loader || module->is_program || module->is_libc))
			remote_exports(space, module);
	}
}

/* Without it there is no loader's lock to look out for, and musl, Go and static programs lack tables to walk by. */
static bool has_shared_glibc(const struct address_space *space)
{
	for (const struct remote_module *module = space->modules; module; module = module->next)
		if (module->is_libc || module->is_loader)
			return true;
	return false;
}

/* Go's threads start in Go code, where a walk ends. Its linker puts a note into the first page. */
static bool ends_in_go(struct address_space *space, const struct remote_stack *stack)
{
	static const char note[] = "\4\0\0\0Go\0";
	const struct remote_module *module = stack->count ? space_module(space, stack->frames[stack->count - 1]) : NULL;
	char start[4096];

	return module && space_read(space, module->start, start, sizeof start) &&
	       memmem(start, sizeof start, note, sizeof note) && !loader_is_locked(space);
}

enum safety safety_of_point(struct address_space *space, const struct tracee *tracee, bool calls_libc)
{
	static struct remote_stack stack;
	uintptr_t pc = tracee_pc(tracee);
	enum safety safety = safety_of_frame(space, pc, false, calls_libc), other;
	bool is_in_handler = false;

	if (safety == UNSAFE || (calls_libc && loader_is_locked(space)))
		return UNSAFE;
	unwind_remote_stack(space, tracee, &stack);
	if (!stack.complete && has_shared_glibc(space) && !ends_in_go(space, &stack))
		safety = LIKELY_SAFE;
	for (size_t i = 1; i < stack.count && safety != UNSAFE; i++) {
		i = past_relay(space, &stack, i);
		other = safety_of_frame(space, stack.frames[i], true, calls_libc);
		is_in_handler |= other == SAFE_IN_HANDLER;
		safety = MIN(safety, other);
	}
	if (is_in_handler && safety == LIKELY_SAFE)
		return UNSAFE;
	other = calls_libc ? safety_of_activity(space, pc, &tracee->call, safety == SAFE) : SAFE;
	return MIN(safety, other);
}
