/*
 * libprobe: probes on the functions and instructions of the running process.
 *
 * This header is the reference manual. Calls that can fail return a negative errno with a message in
 * probe_last_error(), and then change nothing. Otherwise they return 0, unless their comment names a result.
 *
 *   ENOENT    nothing matches                  EACCES     the text cannot be written
 *   EINVAL    bad target, options or offset    ENOMEM     no memory, none in branch range, or past a limit
 *   EFAULT    the address is not code          EDEADLK    not possible from a handler
 *   ENOTSUP   cannot be probed safely          ETIMEDOUT  see probe_detach()
 *
 * Every struct that starts with `size` may grow. Set `size` to its sizeof, and zero the rest.
 */
#ifndef PROBE_H
#define PROBE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PROBE_API __attribute__((visibility("default")))

/* How many integer arguments the ABI passes in registers. */
#if defined(__x86_64__)
#define PROBE_REGISTER_ARGS 6
#else
#define PROBE_REGISTER_ARGS 8
#endif

#define PROBE_CALL_DATA_MAX 256

/* One attachment: one site, or thousands. */
struct probe;

/* What a handler sees, until it returns. The layout is frozen for the inline functions below: use those. */
struct probe_hit {
	uint64_t arg[PROBE_REGISTER_ARGS];
	uint64_t retval;
	uint64_t skipped;
	uint64_t *stack_args;
	void *caller;
	void *call_data;
};

/*
 * A handler is ordinary C, and runs on the program's thread and stack, wherever the program was: inside malloc or a
 * signal handler too. Hits that it causes run no handlers and count as missed.
 */
typedef void probe_handler(struct probe_hit *hit, void *data);

enum probe_method {
	PROBE_METHOD_NONE, /* skipped, or not planned yet */
	PROBE_METHOD_BRANCH,
	PROBE_METHOD_TRAP,
};

/* A place that a target matched. Its strings last until the probe is detached or the module is unloaded. */
struct probe_site {
	size_t size;
	void *address;		 /* in this process */
	uint64_t module_address; /* as nm and objdump print it */
	const char *module;	 /* soname or file name; "" in generated code */
	const char *path;	 /* the module's file */
	const char *name;	 /* demangled; "0x4a10" for a function that has none */
	const char *reason;	 /* why it was skipped, or NULL */
	void *data;		 /* what the handlers get here */
	uint64_t hits;		 /* when the probe counts, and has no thread_counters */
	uint32_t counter;	 /* the index into thread_counters */
	uint32_t method;	 /* enum probe_method */
};

#define PROBE_NO_TRAP (UINT64_C(1) << 0)    /* refuse a site rather than fall back to a breakpoint */
#define PROBE_FORCE_TRAP (UINT64_C(1) << 1) /* use a breakpoint even where a branch fits */
#define PROBE_PENDING (UINT64_C(1) << 2)    /* also probe modules that are loaded later, before their constructors */
#define PROBE_DISABLED (UINT64_C(1) << 3)   /* plan the sites, but patch nothing until probe_enable() */

/* With no handler at all, the probe counts its hits in the detour itself, which is the cheapest a probe can be. */
struct probe_opts {
	size_t size;
	void *address;		  /* the place to probe when target is NULL */
	probe_handler *on_entry;  /* before the probed instruction runs */
	probe_handler *on_return; /* when the function returns; needs a function's entry */
	void *data;
	size_t call_data_size; /* bytes shared by one call's on_entry and on_return */
	uint64_t flags;
	probe_handler *on_after; /* after the probed instruction ran, with the pc where it led */

	/*
	 * For tools that probe many sites. Both are called with the library's lock held, during probe_attach() or a
	 * later dlopen(), and may call nothing else in this header. on_match sees each match before it is planned:
	 * it may set `data` and `counter` for that site, and returns 0 to leave the site out. on_site sees the outcome.
	 */
	int (*on_match)(struct probe_site *site, void *data);
	void (*on_site)(const struct probe_site *site, void *data);

	/*
	 * Lets a probe with no handler count in your memory. Called like a handler at a thread's first hit and around
	 * fork(), it returns an array that only this thread uses, or NULL to count the hit as missed. A thread that was
	 * preempted may add its hit after probe_detach(), so keep the array mapped. Seven distinct pairs of this
	 * function and its data can be attached at a time.
	 */
	uint64_t *(*thread_counters)(void *counters_data);
	void *counters_data;

	uint64_t *missed; /* if set, missed hits are added here too, atomically */
};

/* struct probe_opts opts = PROBE_OPTS(.on_entry = handler); */
/* clang-format off */
#define PROBE_OPTS(...) {.size = sizeof(struct probe_opts), __VA_ARGS__}
/* clang-format on */

struct probe_info {
	size_t size;
	size_t sites;	   /* probed places, in the modules that are loaded now */
	size_t trap_sites; /* those of them that use a breakpoint */
	size_t skipped;	   /* matches of a glob, or of a pending target, that could not be probed */
	uint64_t missed;   /* handlers that did not run: nested hits; returns past a limit, or into V8 or JVM code */
	uint64_t hits;	   /* when the probe counts, and has no thread_counters */
};

/*
 * Probes what `target` names, or opts->address when it is NULL, and is safe while other threads run that code.
 *
 *   malloc                     the function that the loader binds, or else every local one of that name
 *   libc:malloc                in a module: by soname, short name or path
 *   parse+0x1c   app:0x4a10    any instruction
 *   sqlite3_*    *:*alloc      globs, which skip what they cannot probe; with no module, in the main program
 *   realpath@GLIBC_2.2.5   ns::Class::method   usdt:python:gc__start
 *
 * On a shared site, entry handlers run in the order attached and return handlers in reverse.
 */
PROBE_API int probe_attach(const char *target, const struct probe_opts *opts, struct probe **out);

/*
 * Sends every call of one function to `replacement`, which has the same type, and stores in *original a way to call
 * the function itself. That pointer stays valid after probe_detach(). Probes on the function still run first.
 * While all probes are disabled, *original is stored only when they are enabled again. A few of libc's functions are
 * libprobe's own to replace while a trap or a pending probe exists, and replacing one of those first rules that out.
 * Callers that the compiler tuned to the function's own use of registers (-fipa-ra) need a handler and probe_skip().
 */
PROBE_API int probe_replace(const char *target, void *replacement, void **original, struct probe **out);

/*
 * Frees the probe. On return none of its handlers is running or will run, and the instructions are back. Pending
 * returns are not waited for. If a handler is still running after 5 seconds, the probe is detached all the same and
 * the result is -ETIMEDOUT. From a handler it only stops new hits, and the next attach or detach does the rest.
 */
PROBE_API int probe_detach(struct probe *probe);

/*
 * A disabled probe keeps its sites and counts, but has its instructions back and costs nothing. NULL is a separate
 * switch over all probes. From a handler no text is written: disabling only stops one probe's handlers, and
 * enabling can only undo that; anything else is -EDEADLK.
 */
PROBE_API int probe_enable(struct probe *probe);
PROBE_API int probe_disable(struct probe *probe);

/*
 * Disables every probe whose handlers lie in the same module as `address`, and waits for them as probe_detach() does.
 * Call it before dlclose() of a library of handlers. Those that it leaves attached are detached once it is gone.
 */
PROBE_API int probe_disable_module(const void *address);

/* Between these calls, which nest, the calling thread's hits are ignored: for a tool's own work. */
PROBE_API void probe_mute(void);
PROBE_API void probe_unmute(void);

PROBE_API int probe_get_info(const struct probe *probe, struct probe_info *info);

/* Lists a probe's sites and the matches that it skipped, by `index` from 0 until -ENOENT. */
PROBE_API int probe_get_site(const struct probe *probe, size_t index, struct probe_site *site);

/*
 * Writes the name of the function that holds `address`, cut to fit. A return address, as from probe_backtrace(), may
 * lie just past its function, so subtract 1 from it. Not from a handler.
 */
PROBE_API int probe_symbolize(const void *address, char *name, size_t size);

/* What failed last on this thread, why, and what to try. */
PROBE_API const char *probe_last_error(void);

/*
 * Inside a handler. A handler that uses only these inline functions, integer code and direct calls gets the light
 * detour. Anything else gets the full one, which also saves vector and floating-point state and errno.
 */

/* Integer arguments from 0, stack ones too, in on_entry only. At a USDT marker, copies of its arguments. */
static inline uint64_t probe_arg(const struct probe_hit *hit, unsigned n)
{
	return n < PROBE_REGISTER_ARGS ? hit->arg[n] : hit->stack_args[n - PROBE_REGISTER_ARGS];
}

static inline void probe_set_arg(struct probe_hit *hit, unsigned n, uint64_t value)
{
	if (n < PROBE_REGISTER_ARGS)
		hit->arg[n] = value;
	else
		hit->stack_args[n - PROBE_REGISTER_ARGS] = value;
}

/* In on_return. */
static inline uint64_t probe_retval(const struct probe_hit *hit)
{
	return hit->retval;
}

static inline void probe_set_retval(struct probe_hit *hit, uint64_t value)
{
	hit->retval = value;
}

/* At a function's entry: returns `value` without running the body. Other entry and return handlers still run. */
static inline void probe_skip(struct probe_hit *hit, uint64_t value)
{
	hit->retval = value;
	/* Compilers would merge two plain stores through a vector register, which takes the full detour. */
	__atomic_store_n(&hit->skipped, 1, __ATOMIC_RELAXED);
}

/* This call's call_data_size bytes, zeroed at first and 16-byte aligned. on_after gets its own. */
static inline void *probe_call_data(struct probe_hit *hit)
{
	return hit->call_data;
}

/* The real return address, at a function's entry and return; NULL elsewhere. */
static inline void *probe_caller(const struct probe_hit *hit)
{
	return hit->caller;
}

/* Stores the site's address, then the return addresses of the program's frames. Returns how many it stored. */
PROBE_API int probe_backtrace(const struct probe_hit *hit, void **frames, int max);

/* The site that was hit. */
PROBE_API int probe_hit_site(const struct probe_hit *hit, struct probe_site *site);

/* The program's errno. What a handler does to errno itself is undone. */
PROBE_API int probe_errno(const struct probe_hit *hit);
PROBE_API void probe_set_errno(struct probe_hit *hit, int value);

/* The nth floating-point argument (the first 8) and the result. `size` is sizeof(float) or sizeof(double). */
PROBE_API double probe_float_arg(const struct probe_hit *hit, unsigned n, size_t size);
PROBE_API void probe_set_float_arg(struct probe_hit *hit, unsigned n, size_t size, double value);
PROBE_API double probe_float_retval(const struct probe_hit *hit, size_t size);
PROBE_API void probe_set_float_retval(struct probe_hit *hit, size_t size, double value);

/*
 * Any register. probe_register() turns an assembler's name ("rbx", "ymm3", "x19", "v0", "r2", "lr"; "pc" and "sp"
 * everywhere) into a number, at any time. The other two copy its low `size` bytes.
 */
PROBE_API int probe_register(const char *name);
PROBE_API int probe_get_register(const struct probe_hit *hit, int reg, void *value, size_t size);
PROBE_API int probe_set_register(struct probe_hit *hit, int reg, const void *value, size_t size);

/* Resumes at `pc`. From on_entry, the probed instruction, on_after and on_return do not run. */
PROBE_API int probe_resume_at(struct probe_hit *hit, const void *pc);

/* From on_entry: this probe's on_return is not wanted for this call. */
PROBE_API void probe_decline_return(struct probe_hit *hit);

#ifdef __cplusplus
}
#endif

#endif
