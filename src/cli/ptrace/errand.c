#include "cli/ptrace/errand.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "cli/ptrace/thread_status.h"
#include "query/complaint.h"
#include "session/clock.h"

#define TIME_LIMIT_SECONDS 20
#define REGISTER_SET_BYTES (128 << 10)

#define CONTROL_PROTECTION_FAULT 10 /* SEGV_CPERR */

/* If one of these were blocked when the thread raised it, the kernel would drop the program's handler. */
#define FAULTS                                                                                                      \
	(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGTRAP) | \
	 SIGNAL_BIT(SIGSYS))

static _Alignas(16) char saved_sets[REGISTER_SETS_MAX][REGISTER_SET_BYTES];

static uint64_t time_limit(void)
{
	return clock_ns() + TIME_LIMIT_SECONDS * UINT64_C(1000000000);
}

static size_t read_set(pid_t tid, unsigned set, void *to)
{
	struct iovec room = {to, REGISTER_SET_BYTES};

	return ptrace(PTRACE_GETREGSET, tid, set, &room) ? 0 : arch_remote_set_size(set, to, room.iov_len);
}

void errand_begin(struct errand *errand, struct tracee *tracee, uintptr_t syscall_end)
{
	*errand = (struct errand){tracee, syscall_end};
	for (size_t i = 0; arch_remote_register_sets[i]; i++)
		errand->set_sizes[i] = read_set(tracee->tid, arch_remote_register_sets[i], saved_sets[i]);
	errand->signal_mask = tracee_swap_signal_mask(tracee, ~FAULTS);
}

static void leave_syscall(struct errand *errand)
{
	if (errand->at_syscall_end && tracee_leave_syscall(errand->tracee).kind == STOP_GONE)
		errand->lost = true;
	errand->at_syscall_end = false;
}

/* Writing a set can turn its unit on, so one that has not changed is left alone. */
static void restore_set(pid_t tid, unsigned set, char *saved, size_t size)
{
	static _Alignas(16) char now[REGISTER_SET_BYTES];

	memcpy(now, saved, size);
	if (read_set(tid, set, now) != size || memcmp(now, saved, size) != 0)
		ptrace(PTRACE_SETREGSET, tid, set, &(struct iovec){saved, size});
}

void errand_end(struct errand *errand)
{
	const struct tracee *tracee = errand->tracee;

	leave_syscall(errand);
	for (size_t i = 0; arch_remote_register_sets[i]; i++)
		if (errand->set_sizes[i])
			restore_set(tracee->tid, arch_remote_register_sets[i], saved_sets[i], errand->set_sizes[i]);
	tracee_swap_signal_mask(tracee, errand->signal_mask);
	for (int signal = 1; signal < NSIG; signal++)
		if (errand->held_signals & SIGNAL_BIT(signal))
			tgkill(tracee->pid, tracee->tid, signal);
}

static bool is_fault(const struct errand *errand, int signal)
{
	siginfo_t details;

	return FAULTS & SIGNAL_BIT(signal) && ptrace(PTRACE_GETSIGINFO, errand->tracee->tid, 0, &details) == 0 &&
	       details.si_code > 0;
}

/*
 * Runs the thread until it faults, or stops at a system call if `request` asks for that. At the deadline it is stopped
 * wherever it is, and STOP_NOT_YET is returned. A probe's breakpoint is the process's to handle.
 */
static struct stop run(struct errand *errand, enum __ptrace_request request, uint64_t deadline)
{
	const struct tracee *tracee = errand->tracee;
	struct stop stop = {STOP_GONE};
	bool late = false;
	int signal = 0;

	while (!late && ptrace(request, tracee->tid, 0, signal) == 0) {
		stop = tracee_wait(tracee, deadline, 0);
		late = stop.kind == STOP_NOT_YET;
		if (late) {
			ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
			stop = tracee_wait(tracee, NO_DEADLINE, 0);
		}
		signal = stop.signal && is_fault(errand, stop.signal) ? stop.signal : 0;
		if (stop.signal && !signal)
			errand->held_signals |= SIGNAL_BIT(stop.signal);
		if (stop.kind == STOP_SYSCALL || (signal && signal != SIGTRAP))
			return stop;
		if (stop.kind == STOP_GONE)
			break;
	}
	errand->lost = !late || stop.kind == STOP_GONE;
	return (struct stop){errand->lost ? STOP_GONE : STOP_NOT_YET};
}

/* Then the call was not made, and a SIGSYS is on its way that the program must not get. */
static bool was_trapped(pid_t tid)
{
	struct __ptrace_peeksiginfo_args next = {.nr = 1};
	siginfo_t details;

	for (; ptrace(PTRACE_PEEKSIGINFO, tid, &next, &details) == 1; next.off++)
		if (details.si_signo == SIGSYS && details.si_code > 0)
			return true;
	return false;
}

long errand_syscall(struct errand *errand, long number, const uint64_t args[6])
{
	struct remote_registers registers = errand->tracee->registers;
	struct remote_syscall call = {.number = number, .pc = errand->syscall_end};
	uint64_t deadline = time_limit();
	long result;

	if (!errand->syscall_end)
		return -ENOSYS;
	memcpy(call.args, args, sizeof call.args);
	arch_remote_syscall(&registers, &call);
	do {
		struct remote_registers after;

		leave_syscall(errand);
		if (errand->lost || !tracee_set_registers(errand->tracee, &registers))
			return -ESRCH;
		for (int stops = 0; stops < 2; stops++) {
			struct stop stop = run(errand, PTRACE_SYSCALL, deadline);

			if (stop.kind != STOP_SYSCALL)
				return stop.kind == STOP_NOT_YET ? -ETIMEDOUT : errand->lost ? -ESRCH : -EFAULT;
		}
		if (was_trapped(errand->tracee->tid)) {
			run(errand, PTRACE_CONT, deadline);
			return -ENOSYS;
		}
		errand->at_syscall_end = true;
		if (!tracee_get_registers(errand->tracee, &after))
			return -ESRCH;
		result = arch_remote_syscall_result(&after);
		if (result > -ERESTARTSYS || result < -ERESTART_RESTARTBLOCK)
			return result;
	} while (clock_ns() < deadline);
	return -ETIMEDOUT;
}

/* A shadow stack has no address for the function's own return, and is left as it was by that fault. */
static bool has_returned(const struct errand *errand, struct remote_place start, struct remote_place now)
{
	siginfo_t details;

	return !now.pc ||
	       (now.stack == start.stack && ptrace(PTRACE_GETSIGINFO, errand->tracee->tid, 0, &details) == 0 &&
		details.si_code == CONTROL_PROTECTION_FAULT);
}

bool errand_call(struct errand *errand, uintptr_t stack_top, uintptr_t function, uint64_t a, uint64_t b,
		 uint64_t *result)
{
	const struct tracee *tracee = errand->tracee;
	struct remote_registers registers = tracee->registers;
	struct remote_place start, now;
	struct stop stop;
	int error;

	leave_syscall(errand);
	error = errand->lost ? -ESRCH : arch_remote_call(tracee->tid, &registers, stack_top, function, a, b);
	if (error == -ESRCH || (!error && !tracee_set_registers(tracee, &registers)))
		return complain("it has exited");
	if (error)
		return complain("cannot write to the stack for a call: %s", strerror(-error));
	start = arch_remote_place(&registers, &(struct remote_syscall){.number = -1});
	stop = run(errand, PTRACE_CONT, time_limit());
	if (stop.kind == STOP_NOT_YET)
		return complain("its thread did not come back from a call within %d s", TIME_LIMIT_SECONDS);
	if (stop.kind == STOP_GONE || !tracee_get_registers(tracee, &registers))
		return complain("it has exited");
	now = arch_remote_place(&registers, &(struct remote_syscall){.number = -1});
	if (!function || stop.signal != SIGSEGV || !has_returned(errand, start, now))
		return complain("a call on its thread ended with SIG%s at %#lx", sigabbrev_np(stop.signal), now.pc);
	*result = arch_remote_result(&registers);
	return true;
}
