#include "cli/ptrace/tracee.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/ptrace/thread_status.h"
#include "session/clock.h"

#define SYSCALL_TRAP (SIGTRAP | 0x80)
#define POLL_US 50

static struct stop describe_stop(int status)
{
	if (!WIFSTOPPED(status))
		return (struct stop){STOP_GONE};
	if (status >> 16 == PTRACE_EVENT_STOP)
		return (struct stop){WSTOPSIG(status) == SIGTRAP ? STOP_INTERRUPTED : STOP_WITH_PROCESS};
	if (WSTOPSIG(status) == SYSCALL_TRAP)
		return (struct stop){STOP_SYSCALL};
	return (struct stop){STOP_SIGNAL, WSTOPSIG(status)};
}

/* The wait reaps nothing, and fails once the thread has ended. At a stop for ptrace's sake, the code is the status. */
static struct stop poll_for_stop(pid_t tid, uint64_t deadline)
{
	siginfo_t info;

	while (ptrace(PTRACE_GETSIGINFO, tid, 0, &info)) {
		if (waitid(P_PID, tid, &info, WSTOPPED | WNOHANG | __WALL | __WNOTHREAD))
			return (struct stop){STOP_GONE};
		if (clock_ns() >= deadline)
			return (struct stop){STOP_NOT_YET};
		usleep(POLL_US);
	}
	if (info.si_code == SYSCALL_TRAP || info.si_code >> 8 == PTRACE_EVENT_STOP)
		return describe_stop(W_STOPCODE(info.si_code));
	return (struct stop){STOP_SIGNAL, info.si_signo};
}

struct stop tracee_wait(const struct tracee *tracee, uint64_t deadline, int wakes)
{
	sigset_t signals;

	if (tracee->is_polled)
		return poll_for_stop(tracee->tid, deadline);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	if (wakes)
		sigaddset(&signals, wakes);
	for (;;) {
		int status;
		pid_t found = waitpid(tracee->tid, &status, __WALL | WNOHANG);
		uint64_t now = clock_ns(), left = deadline - now;
		struct timespec timeout = {(time_t)(left / SECOND), (long)(left % SECOND)};

		if (found)
			return found < 0 ? (struct stop){STOP_GONE} : describe_stop(status);
		if (now >= deadline || sigtimedwait(&signals, NULL, deadline == NO_DEADLINE ? NULL : &timeout) == wakes)
			return (struct stop){STOP_NOT_YET};
	}
}

/* `registers` must then tell the kernel to go on with a call that the stop ended with EINTR. */
static void find_syscall(struct tracee *tracee, const struct remote_syscall *before)
{
	tracee->call = arch_remote_ending_syscall(tracee->tid, &tracee->registers, before);
	tracee->call_has_result = tracee->call.number >= 0 && arch_remote_syscall_result(&tracee->registers) != -EINTR;
	if (tracee->call.number < 0 && arch_remote_place(&tracee->registers, before).syscall >= 0)
		tracee->call = *before;
	if (!tracee->signal && !tracee->process_stopped)
		arch_remote_restart(&tracee->registers, &tracee->call);
}

int tracee_seize(struct tracee *tracee, const struct remote_syscall *before, uint64_t deadline)
{
	struct iovec set = {&tracee->registers, sizeof tracee->registers};
	struct stop stop;

	if (ptrace(PTRACE_SEIZE, tracee->tid, 0, PTRACE_O_TRACESYSGOOD))
		return errno;
	ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
	stop = tracee_wait(tracee, deadline, 0);
	if (stop.kind == STOP_NOT_YET)
		return ETIMEDOUT;
	if (stop.kind == STOP_GONE || ptrace(PTRACE_GETREGSET, tracee->tid, NT_PRSTATUS, &set))
		return ESRCH;
	tracee->registers_size = set.iov_len;
	tracee->process_stopped = stop.kind == STOP_WITH_PROCESS;
	/* Without a tracer, a signal that is ignored would not have woken it. */
	tracee->signal = stop.signal;
	if (stop.signal && thread_status(tracee->pid, tracee->tid).ignored & SIGNAL_BIT(stop.signal))
		tracee->signal = 0;
	find_syscall(tracee, before);
	return 0;
}

void tracee_release(struct tracee *tracee)
{
	tracee_set_registers(tracee, &tracee->registers);
	ptrace(PTRACE_DETACH, tracee->tid, 0, tracee->signal);
}

struct stop tracee_leave_syscall(const struct tracee *tracee)
{
	ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
	ptrace(PTRACE_CONT, tracee->tid, 0, 0);
	return tracee_wait(tracee, NO_DEADLINE, 0);
}

bool tracee_leave_exec(struct tracee *tracee)
{
	struct iovec set = {&tracee->registers, sizeof tracee->registers};

	if (tracee_leave_syscall(tracee).kind == STOP_GONE || ptrace(PTRACE_GETREGSET, tracee->tid, NT_PRSTATUS, &set))
		return false;
	tracee->registers_size = set.iov_len;
	tracee->call.number = -1;
	return true;
}

uintptr_t tracee_pc(const struct tracee *tracee)
{
	return arch_remote_place(&tracee->registers, &tracee->call).pc;
}

bool tracee_get_registers(const struct tracee *tracee, struct remote_registers *registers)
{
	return ptrace(PTRACE_GETREGSET, tracee->tid, NT_PRSTATUS, &(struct iovec){registers, sizeof *registers}) == 0;
}

bool tracee_set_registers(const struct tracee *tracee, const struct remote_registers *registers)
{
	struct iovec set = {(void *)registers, tracee->registers_size};

	return ptrace(PTRACE_SETREGSET, tracee->tid, NT_PRSTATUS, &set) == 0;
}

uint64_t tracee_swap_signal_mask(const struct tracee *tracee, uint64_t mask)
{
	uint64_t before = 0;

	ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof before, &before);
	ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof mask, &mask);
	return before;
}
