/* Stops one thread with ptrace, has it load and start the shim, and lets it go on exactly as it was. */
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/process.h"
#include "report/clock.h"
#include "report/joining.h"
#include "report/session.h"

#define PATIENT_AFTER_NS UINT64_C(1000000000)
#define GIVE_UP_AFTER_NS UINT64_C(5000000000)
#define ROUNDS_LEAST 2000 /* a slow or busy machine gets up to six times as long to make these */
#define CALL_SECONDS 20
#define STACK_BYTES (96 << 10) /* below malloc's mmap threshold, which freeing a larger block would move */
#define REGISTER_SETS_MAX 16
#define REGISTER_SET_BYTES (128 << 10)
#define FAULTS (1 << (SIGSEGV - 1) | 1 << (SIGBUS - 1) | 1 << (SIGILL - 1) | 1 << (SIGFPE - 1) | 1 << (SIGTRAP - 1))

struct thread {
	struct process *process;
	pid_t tid;
	struct remote_syscall before;
	struct remote_registers registers;
	size_t registers_size;
	struct iovec sets[REGISTER_SETS_MAX];
	uint64_t signal_mask;
	uintptr_t stack;
	bool broken; /* a call did not come back */
};

static bool get_registers(struct thread *thread, struct remote_registers *registers)
{
	struct iovec set = {registers, sizeof *registers};
	bool got = ptrace(PTRACE_GETREGSET, thread->tid, NT_PRSTATUS, &set) == 0;

	thread->registers_size = set.iov_len;
	return got;
}

static bool set_registers(const struct thread *thread, struct remote_registers *registers)
{
	return ptrace(PTRACE_SETREGSET, thread->tid, NT_PRSTATUS, &(struct iovec){registers, thread->registers_size}) ==
	       0;
}

/* Returns 0 with the thread held, or an errno: EAGAIN if something else stopped it first. */
static int stop(struct thread *thread)
{
	int status;

	if (ptrace(PTRACE_SEIZE, thread->tid, 0, 0))
		return errno;
	if (ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0) || waitpid(thread->tid, &status, __WALL) < 0 ||
	    !WIFSTOPPED(status))
		return ESRCH;
	if (status >> 8 == (PTRACE_EVENT_STOP << 8 | SIGTRAP) && get_registers(thread, &thread->registers))
		return 0;
	ptrace(PTRACE_DETACH, thread->tid, 0, status >> 16 ? 0 : WSTOPSIG(status));
	return EAGAIN;
}

static void let_go(struct thread *thread)
{
	arch_remote_restart(&thread->registers, &thread->before);
	set_registers(thread, &thread->registers);
	ptrace(PTRACE_DETACH, thread->tid, 0, 0);
}

/* Signals wait until the thread is itself again. */
static void save_state(struct thread *thread)
{
	static char room[REGISTER_SETS_MAX][REGISTER_SET_BYTES];
	uint64_t blocked = ~(uint64_t)FAULTS;

	for (size_t i = 0; arch_remote_register_sets[i]; i++) {
		thread->sets[i] = (struct iovec){room[i], sizeof room[i]};
		if (ptrace(PTRACE_GETREGSET, thread->tid, arch_remote_register_sets[i], &thread->sets[i]))
			thread->sets[i].iov_len = 0;
	}
	ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof blocked, &thread->signal_mask);
	ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof blocked, &blocked);
}

static void restore_state(struct thread *thread)
{
	for (size_t i = 0; arch_remote_register_sets[i]; i++)
		if (thread->sets[i].iov_len)
			ptrace(PTRACE_SETREGSET, thread->tid, arch_remote_register_sets[i], &thread->sets[i]);
	ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof thread->signal_mask, &thread->signal_mask);
}

static void on_alarm(int signal)
{
	(void)signal;
}

/* Runs the thread until it faults at pc 0. A breakpoint of another probe command's is the process's to handle. */
static bool run_to_return(struct thread *thread, struct remote_registers *registers)
{
	int status, signal = 0;

	sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
	alarm(CALL_SECONDS);
	while (ptrace(PTRACE_CONT, thread->tid, 0, signal) == 0) {
		if (waitpid(thread->tid, &status, __WALL) < 0) {
			ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
			waitpid(thread->tid, &status, __WALL);
			break;
		}
		if (!WIFSTOPPED(status) || !get_registers(thread, registers))
			break;
		signal = status >> 16 ? 0 : WSTOPSIG(status);
		if (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL)
			return signal == SIGSEGV &&
			       !arch_remote_place(registers, &(struct remote_syscall){.number = -1}).pc;
	}
	return false;
}

static uint64_t call(struct thread *thread, uintptr_t function, uint64_t a, uint64_t b)
{
	struct remote_registers registers = thread->registers;

	thread->broken = thread->broken || arch_remote_call(thread->tid, &registers, thread->stack, function, a, b) ||
			 !set_registers(thread, &registers) || !run_to_return(thread, &registers);
	alarm(0);
	return thread->broken ? 0 : arch_remote_result(&registers);
}

static uintptr_t push_string(struct thread *thread, const char *text)
{
	thread->stack = align_down(thread->stack - strlen(text) - 1, 16);
	thread->broken |= pwrite(thread->process->memory, text, strlen(text) + 1, (off_t)thread->stack) < 0;
	return thread->stack;
}

/* On a stack from the heap, since the thread's own may be a coroutine's, with little room. */
static void load_shim(struct thread *thread, const char *shim, struct complaint *complaint)
{
	struct process *process = thread->process;
	uintptr_t own_stack = thread->stack, stack = call(thread, process->malloc, STACK_BYTES, 0), handle;
	char why[400] = "out of memory";

	if (stack) {
		thread->stack = stack + STACK_BYTES;
		handle = call(thread, process->dlopen, push_string(thread, shim), RTLD_NOW);
		process->join = handle ? call(thread, process->dlsym, handle, push_string(thread, JOIN_FUNCTION)) : 0;
		if (!process->join)
			pread(process->memory, why, sizeof why - 1, (off_t)call(thread, process->dlerror, 0, 0));
		thread->stack = own_stack;
		call(thread, process->free, stack, 0);
	}
	complain(complaint, "it cannot load the shim: %s", why);
}

static pid_t join(struct thread *thread, const char *shim, uint64_t flags, struct complaint *complaint)
{
	struct process *process = thread->process;
	uintptr_t errno_at;
	long result = 0;
	int errno_was;

	save_state(thread);
	errno_at = call(thread, process->errno_location, 0, 0);
	thread->broken |= !process_read(process, errno_at, &errno_was, sizeof errno_was);
	if (!process->join)
		load_shim(thread, shim, complaint);
	if (process->join)
		result = (long)call(thread, process->join, SESSION_MAGIC, flags);
	if (thread->broken || pwrite(process->memory, &errno_was, sizeof errno_was, (off_t)errno_at) < 0)
		complain(complaint, "it exited, or its thread did not come back from loading the shim");
	else if (result == -EBUSY || result == -EPROTO)
		complain(complaint, result == -EBUSY ? "four probe commands are attached to it already"
						     : "it has loaded another version's shim");
	else if (result < 0)
		complain(complaint, "it cannot start a thread: %s", strerror((int)-result));
	restore_state(thread);
	return (pid_t)MAX(result, 0);
}

/* Returns whether it is worth trying on. */
static bool explain_refusal(const struct thread *thread, struct complaint *complaint)
{
	struct vec status = {0};
	bool gone = read_thread_file(thread->process->pid, thread->tid, "status", &status) ||
		    *status_field(status.data, "State") == 'Z';
	long tracer = gone ? 0 : strtol(status_field(status.data, "TracerPid"), NULL, 10);

	vec_free(&status);
	if (gone || (tracer && is_brief_tracer(tracer)))
		return true;
	if (tracer)
		return complain(complaint, "it is already traced by process %ld", tracer);
	/* We could open its memory, which takes the same permission, so a tracer has most likely just let go. */
	complain_of_permission(thread->process->pid, complaint);
	return true;
}

enum outcome { TRY_ON, JOINED, FAILED };

static enum outcome try_thread(struct thread *thread, bool patient, const char *shim, uint64_t flags, pid_t *server,
			       struct complaint *complaint)
{
	struct remote_place place;
	enum outcome outcome = TRY_ON;
	int error = may_stop(thread->process, thread->tid, patient, &thread->before) ? stop(thread) : EAGAIN;

	if (error)
		return error != EPERM || explain_refusal(thread, complaint) ? TRY_ON : FAILED;
	place = arch_remote_place(&thread->registers, &thread->before);
	thread->stack = place.stack;
	if (seccomp_could_kill(thread->process->pid, thread->tid)) {
		complain(complaint, "it is under a seccomp filter that could kill it for loading a library");
		outcome = FAILED;
	} else if (is_safe_point(thread->process, thread->tid, place, patient)) {
		*server = join(thread, shim, flags, complaint);
		outcome = *server ? JOINED : FAILED;
	}
	let_go(thread);
	return outcome;
}

pid_t borrow_and_join(struct process *process, const char *shim, uint64_t flags, struct complaint *complaint)
{
	enum outcome outcome = TRY_ON;
	uint64_t start = clock_ns();
	struct vec tids = {0};
	pid_t server = 0;

	complain(complaint, "no thread came to a point where loading a library is safe");
	for (uint64_t waited = 0, rounds = 0;
	     outcome == TRY_ON && waited < GIVE_UP_AFTER_NS * (rounds++ < ROUNDS_LEAST ? 6 : 1);
	     waited = clock_ns() - start) {
		tids.size = 0;
		if (list_threads(process->pid, &tids)) {
			complain(complaint, "it has exited");
			break;
		}
		VEC_EACH(&tids, const pid_t, tid)
			if (outcome == TRY_ON)
				outcome = try_thread(&(struct thread){process, *tid}, waited > PATIENT_AFTER_NS, shim,
						     flags, &server, complaint);
		if (outcome == TRY_ON)
			usleep(200);
	}
	vec_free(&tids);
	return server;
}
