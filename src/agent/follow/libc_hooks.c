#include "agent/follow/libc_hooks.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>

#include "agent/collect/identity.h"
#include "agent/engine/ask.h"
#include "agent/follow/exec.h"
#include "agent/follow/sandbox_watch.h"
#include "agent/methods/collectors.h"
#include "agent/runtime/loader_view.h"
#include "base/syscalls.h"
#include "core/hit/return_stubs.h"
#include "core/probes/stand_ins.h"
#include "core/traps/signal_masks.h"

static struct probe *following, *sharing, *ending;

static struct {
	int (*execve)(const char *, char *const[], char *const[]);
	int (*execveat)(int, const char *, char *const[], char *const[], int);
	int (*fexecve)(int, char *const[], char *const[]);
	long (*syscall)(long, ...);
	int (*prctl)(int, ...);
	int (*pthread_setname_np)(pthread_t, const char *);
	void (*exit)(int);
} libc;

static long run_execve(const struct exec_call *call, char *const *environment)
{
	return libc.execve(call->path, call->arguments, environment);
}

static long run_execveat(const struct exec_call *call, char *const *environment)
{
	return libc.execveat(call->directory, call->path, call->arguments, environment, call->flags);
}

static long run_fexecve(const struct exec_call *call, char *const *environment)
{
	return libc.fexecve(call->directory, call->arguments, environment);
}

static int our_execve(const char *path, char *const arguments[], char *const environment[])
{
	return (int)exec_followed(&(struct exec_call){AT_FDCWD, path, 0, environment, run_execve, arguments});
}

static int our_execveat(int directory, const char *path, char *const arguments[], char *const environment[], int flags)
{
	return (int)exec_followed(&(struct exec_call){directory, path, flags, environment, run_execveat, arguments});
}

/* libc rejects what the kernel would take here. */
static int our_fexecve(int fd, char *const arguments[], char *const environment[])
{
	if (fd < 0 || !arguments || !environment)
		return libc.fexecve(fd, arguments, environment);
	return (int)exec_followed(&(struct exec_call){fd, "", AT_EMPTY_PATH, environment, run_fexecve, arguments});
}

static long after_seccomp(const struct sandbox *before, long result)
{
	if (result < 0)
		STORE(sandbox, before);
	return result;
}

static int after_renaming(int result)
{
	thread_names_changed();
	return result;
}

static int our_pthread_setname_np(pthread_t thread, const char *name)
{
	return after_renaming(libc.pthread_setname_np(thread, name));
}

static int our_prctl(int option, long a, long b, long c, long d)
{
	const struct sandbox *before = sandbox_before_call(SYS_prctl, option, a, b);

	if (option == PR_SET_NAME)
		return after_renaming(libc.prctl(option, a, b, c, d));
	if (option != PR_SET_SECCOMP)
		return libc.prctl(option, a, b, c, d);
	return (int)after_seccomp(before, libc.prctl(option, a, b, c, d));
}

static OUT_OF_LINE long watched_syscall(long number, long a, long b, long c, long d, long e)
{
	const struct sandbox *before;

	if (number == SYS_execve)
		return our_execve((const char *)a, (char *const *)b, (char *const *)c);
	if (number == SYS_execveat)
		return our_execveat((int)a, (const char *)b, (char *const *)c, (char *const *)d, (int)e);
	if (number == SYS_prctl)
		return our_prctl((int)a, b, c, d, e);
	if ((uint32_t)a > SECCOMP_SET_MODE_FILTER)
		return libc.syscall(number, a, b, c);
	before = sandbox_before_call(number, a, b, c);
	return after_seccomp(before, libc.syscall(number, a, b, c));
}

/* Both are tail calls, so a thread that sleeps in a futex has no frame of ours. */
static long our_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	if (number == SYS_execve || number == SYS_execveat || number == SYS_prctl || number == SYS_seccomp)
		return watched_syscall(number, a, b, c, d, e);
	if (number == SYS_rt_sigprocmask && masks_are_kept())
		return masks_change_raw(libc.syscall, (int)a, (const uint64_t *)b, (uint64_t *)c, d);
	return libc.syscall(number, a, b, c, d, e, f);
}

static bool is_borrowing(void)
{
	return process_state->knows_id ? process_state->id.pid != (uint32_t)current_pid()
				       : current_tid() != thread_id();
}

/* A child of vfork() has nothing of its own to report. */
void report_before_exit(void)
{
	channels_hold();
	EACH_OPEN_COLLECTOR(collector)
		if (collector->link.settings.each_process && !is_borrowing())
			tell(&collector->link, REQUEST_REPORT, NULL, 0);
	channels_release();
}

/* exit() comes here last, after every destructor and flush. */
static void our_exit(int status)
{
	report_before_exit();
	libc.exit(status);
}

void note_shared_storage(struct collector *collector)
{
	returns_end_for_clone(CLONE_VM);
	link_note_unprobed(&collector->link, NULL,
			   "its clone() shares a thread's storage, so later returns are missed, and counts may be low");
}

void note_clone(uint64_t flags)
{
	if (!returns_end_for_clone(flags))
		return;
	channels_hold();
	EACH_OPEN_COLLECTOR(collector)
		note_shared_storage(collector);
	channels_release();
}

static void before_clone(struct probe_hit *hit, void *unused)
{
	before_sharing_thread(hit, unused);
	note_clone(probe_arg(hit, 2));
}

int libc_hooks_start(bool reports_at_exit)
{
	static const struct stand_in followed[] = {REPLACED(execve),  REPLACED(execveat), REPLACED(fexecve),
						   REPLACED(syscall), REPLACED(prctl),	  REPLACED(pthread_setname_np)};
	static const struct stand_in exit_function = {"libc.so.6:_exit", {(void *)our_exit, (void **)&libc.exit}};
	static const struct stand_in sharers[] = {
		{"libc.so.6:vfork", .on_entry = before_sharing_thread},
		{"libc.so.6:clone", .on_entry = before_clone},
		{"libc.so.6:posix_spawn", .on_entry = before_sharing_thread},
		{"libc.so.6:posix_spawnp", .on_entry = before_sharing_thread},
	};
	/* It names another thread by writing to a file. */
	static const struct stand_in renamer = {
		"?libc.so.6:pthread_setname_np",
		{(void *)our_pthread_setname_np, (void **)&libc.pthread_setname_np, .is_passing = true}};
	int error;

	if (!runtime.is_usual)
		return stand_ins_attach(&renamer, 1, &following);
	error = stand_ins_attach(followed, COUNT_OF(followed), &following);
	if (!error)
		error = stand_ins_attach(sharers, COUNT_OF(sharers), &sharing);

	return error || !reports_at_exit ? error : stand_ins_attach(&exit_function, 1, &ending);
}

void libc_hooks_stop(void)
{
	stand_ins_detach(&following);
	stand_ins_detach(&sharing);
	stand_ins_detach(&ending);
}
