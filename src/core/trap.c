#include "core/trap.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/single_threaded.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "core/operation.h"
#include "core/site.h"
#include "core/symbols.h"

#define SETTLE_TRIES 50
#define SETTLE_NAP_US 2000
#define DELIVERY_NS \
	200000 /* more processor time than it takes to deliver a signal and leave our handler's first line */

static bool started;
static uint64_t failed_in;

/* What libc calls with all signals blocked: as threads start and end, and in the child of posix_spawn(). */
static const char *const run_blocked[] = {
	"clone*",
	"setjmp",
	"sigsetjmp",
	"ctype_init",
	"*sigaction",
	"*sigmask",
	"sigprocmask",
	"sig*set",
	"sigismember",
	"exec*",
	"fexecve",
	"[eE]xit",
	"Fork",
	"close*",
	"dup2",
	"open*",
	"fcntl*",
	"*chdir",
	"setsid",
	"[gs]etpgid",
	"tcsetpgrp",
	"get[ug]id",
	"getpid",
	"gettid",
	"sched_*",
	"*etrlimit*",
	"prlimit*",
	"getenv",
	"mem*",
	"str*",
	"stp*",
	"madvise",
	"munmap",
	"mmap*",
	"mprotect",
	"free",
	"*lll_lock*",
	"nptl_*",
	"dl_*",
	"pthread_create",
	"pthread_attr_*",
	"pthread_setspecific",
	"pthread_kill",
	"pthread_mutex_*lock",
	"pthread_setcancelstate",
	"*asynccancel",
	"getpagesize",
	"wait*",
	"read_nocancel",
	"lseek*",
	"getdents*",
	"errno_location",
	"stack_chk_fail",
	"abort",
	"raise",
	"syscall",
	"timer_*",
	"malloc",
	"calloc",
	"tunable_*",
	"tls_get_addr",
};

/* Its unexported functions have no names to go by, and the loader's all may run as a thread starts. */
static bool may_run_blocked(const struct module *module, const struct function *function)
{
	struct symbol symbol;

	if (!module_is_system(module))
		return false;
	if (!function || !function->symbol || module != module_libc())
		return true;
	symbol = symbol_get(module, function->symbol);
	for (size_t i = 0; symbol.exported && i < COUNT_OF(run_blocked); i++)
		if (pattern_matches((struct pattern){run_blocked[i], true}, symbol.name + strspn(symbol.name, "_")))
			return true;
	return !symbol.exported;
}

/* qemu-user makes up /proc/self/stat with no threads, and has one of its own that blocks all signals. */
static bool is_emulated(void)
{
	struct vec text = {0};
	const char *field = file_read("/proc/self/stat", 4096, &text) ? NULL : strrchr(text.data, ')');
	bool emulated;

	for (int i = 0; field && i < 18; i++)
		field = strchr(field + 1, ' ');
	emulated = field && strtol(field, NULL, 10) == 0;
	vec_free(&text);
	return emulated;
}

/* Calls `test` for each other thread until it holds, for a while. Returns whether it came to hold for all. */
static bool other_threads_come_to(int (*test)(pid_t tid, const char *status, int64_t *memory))
{
	struct vec tids = {0}, status = {0};
	bool all = __libc_single_threaded || list_threads(0, &tids) == 0;
	int tries = SETTLE_TRIES, result;

	for (size_t i = 0; all && i < VEC_COUNT(&tids, pid_t); i++) {
		pid_t tid = *VEC_AT(&tids, pid_t, i);
		int64_t memory = 0;

		while (tid != gettid() && !(i == 1 && is_emulated())) {
			int error = read_thread_file(0, tid, "status", &status);

			result = error ? (error == -ENOENT || error == -ESRCH ? 1 : -1)
				       : test(tid, status.data, &memory);
			all = result > 0 || (result == 0 && tries-- > 0);
			if (result || !all)
				break;
			usleep(SETTLE_NAP_US);
		}
	}
	vec_free(&tids);
	vec_free(&status);
	return all;
}

/* These return 1 for yes, -1 for no, and 0 for not yet. */

/* Only libc blocks its own signals too, and only for a moment. */
static int takes_traps(pid_t tid, const char *status, int64_t *memory)
{
	uint64_t blocked = strtoull(status_field(status, "SigBlk"), NULL, 16);

	(void)tid;
	(void)memory;
	if (!(blocked & SIGNAL_BIT(SIGTRAP)) || *status_field(status, "State") == 'Z')
		return 1;
	return blocked & LIBC_SIGNALS ? 0 : -1;
}

/* A thread that hit a breakpoint just before it was removed is running, and takes the signal within microseconds. */
static int has_no_trap_coming(pid_t tid, const char *status, int64_t *first_seen)
{
	clockid_t clock = (clockid_t)(~(unsigned)tid << 3 | 6); /* the kernel's encoding of a thread's CPU clock */
	struct timespec used;
	int64_t now;

	if (strchr("SZ", *status_field(status, "State")) || clock_gettime(clock, &used))
		return 1;
	now = used.tv_sec * 1000000000 + used.tv_nsec;
	*first_seen = *first_seen ? *first_seen : now;
	return now - *first_seen > DELIVERY_NS;
}

const char *trap_refused(const struct module *module, const struct function *function)
{
	static uint64_t checked_in;
	static bool checked_started, deliverable;

	if (may_run_blocked(module, function))
		return "it needs a trap, and libc may run it with signals blocked";
	if (failed_in == operation_number())
		return "it needs a trap, and libc's signal functions cannot be probed to keep SIGTRAP deliverable";
	/* Once we hold libc's mask functions, no thread can come to block it, so that check is the one that counts. */
	if (checked_in != operation_number() || checked_started != started)
		deliverable = !(*operation_signal_mask() & SIGNAL_BIT(SIGTRAP)) && other_threads_come_to(takes_traps);
	checked_in = operation_number();
	checked_started = started;
	/* Other tracers, such as strace, pass a SIGTRAP on. A debugger keeps it, and resumes inside the instruction. */
	if (operation_debugged())
		return "it needs a trap, which the debugger would take for its own";
	return deliverable ? NULL : "it needs a trap, and a thread blocks SIGTRAP";
}

/* The breakpoint may be gone by now, and the detour does the same as the instruction that is back. */
static void on_trap(int signal, siginfo_t *info, void *context)
{
	const struct site *site = site_find(arch_trap_address(info, context));

	(void)signal;
	if (site && site->trapped)
		arch_trap_resume(context, LOAD(site->current)->code);
	else
		signals_forward(info, context);
}

/* NOLINTNEXTLINE(misc-no-recursion): see groups_patch() */
void traps_start(void)
{
	started = signals_take(on_trap) == 0;
	if (!started)
		failed_in = operation_number();
}

void traps_stop(void)
{
	if (started && other_threads_come_to(has_no_trap_coming))
		started = !signals_give_back();
}

bool traps_started(void)
{
	return started;
}
