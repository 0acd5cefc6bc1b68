/*
 * A thread has one tracer at a time. To let another have it, we park it: it waits, with all signals blocked, on a futex
 * that nobody wakes. The other tracer borrows it from that wait and puts it back there, and we seize it again.
 */
#include "cli/ptrace/finish_call.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/ptrace/thread_status.h"
#include "session/clock.h"

#define LEND_SIGNAL SIGURG /* harmless to any process that does not expect it */
#define MOMENT_NS 2000000
#define LEND_NS 50000000
#define LEND_POLL_US 500

struct finishing {
	struct tracee *tracee;
	struct partial_call *partial;
	uint64_t long_at; /* when to call takes_long() */
	void (*takes_long)(void *context);
	void *context;
	bool asked; /* another tracer wants the thread */
	bool gone;
};

void ask_for_thread(pid_t tracer)
{
	kill(tracer, LEND_SIGNAL);
}

static struct stop resume(struct finishing *finishing)
{
	const struct tracee *tracee = finishing->tracee;

	ptrace(PTRACE_SYSCALL, tracee->tid, 0, 0);
	for (;;) {
		bool early = finishing->long_at != NO_DEADLINE;
		struct stop stop = tracee_wait(tracee, finishing->long_at, early ? 0 : LEND_SIGNAL);

		if (early && clock_ns() >= finishing->long_at) {
			finishing->long_at = NO_DEADLINE;
			finishing->takes_long(finishing->context);
		}
		if (stop.kind != STOP_NOT_YET)
			return stop;
		if (!early && !thread_status(tracee->pid, tracee->tid).strict_seccomp) {
			finishing->asked = true;
			ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
		}
	}
}

/* Returns whether the call would have gone on after what caused this stop, had there been no tracer. */
static bool is_passing(struct finishing *finishing, struct stop stop)
{
	struct tracee *tracee = finishing->tracee;

	finishing->gone = stop.kind == STOP_GONE;
	if (stop.kind != STOP_SIGNAL)
		return stop.kind == STOP_INTERRUPTED;
	if (thread_status(tracee->pid, tracee->tid).ignored & SIGNAL_BIT(stop.signal))
		return true;
	tracee->signal = stop.signal;
	return false;
}

static void wait_for_other_tracer(const struct tracee *tracee)
{
	uint64_t deadline = clock_ns() + LEND_NS;

	while (clock_ns() < deadline && !thread_status(tracee->pid, tracee->tid).tracer)
		usleep(LEND_POLL_US);
}

static bool seize_again(struct tracee *parked)
{
	for (;; usleep(LEND_POLL_US)) {
		int error = tracee_seize(parked, &(struct remote_syscall){.number = -1}, NO_DEADLINE);
		struct thread_status status;

		if (!error)
			return true;
		status = thread_status(parked->pid, parked->tid);
		if (error != EPERM || has_exited(&status))
			return false;
	}
}

/* The futex is the start of an ELF header, which never changes. Returns whether to go on with the call. */
static bool lend(struct finishing *finishing)
{
	const struct address_space *space = finishing->partial->space;
	struct tracee *tracee = finishing->tracee, parked = *tracee;
	uintptr_t word_at = space->vdso ? space->vdso : space->loader_start;
	struct remote_syscall wait = {SYS_futex,
				      {word_at, FUTEX_WAIT_BITSET_PRIVATE, 0, 0, 0, FUTEX_BITSET_MATCH_ANY},
				      .pc = tracee->call.pc};
	sigset_t request;
	uint64_t mask;

	finishing->asked = false;
	if (!space_read(space, word_at, &wait.args[2], sizeof(uint32_t)))
		return true;
	mask = tracee_swap_signal_mask(tracee, UINT64_MAX);
	arch_remote_syscall(&parked.registers, &wait);
	tracee_release(&parked);
	wait_for_other_tracer(tracee);
	finishing->gone = !seize_again(&parked);
	tracee_swap_signal_mask(tracee, mask);
	tracee->signal = parked.signal;
	sigemptyset(&request);
	sigaddset(&request, LEND_SIGNAL);
	sigtimedwait(&request, NULL, &(struct timespec){0});
	return !finishing->gone && !parked.signal && !parked.process_stopped;
}

/* A socket raises SIGPIPE only for a call that has sent nothing, and the program's call has sent something. */
static void drop_sigpipe(struct finishing *finishing)
{
	struct tracee *tracee = finishing->tracee;
	struct thread_status status = thread_status(tracee->pid, tracee->tid);
	struct remote_registers registers = tracee->registers;
	struct stop stop;

	if (!(status.pending & ~status.blocked & SIGNAL_BIT(SIGPIPE)))
		return;
	/* Should another thread take the signal, this one stops at a call that does nothing. */
	arch_remote_syscall(&registers, &(struct remote_syscall){SYS_write, {-1}, .pc = tracee->call.pc});
	tracee_set_registers(tracee, &registers);
	stop = resume(finishing);
	if (stop.kind == STOP_SYSCALL && resume(finishing).kind == STOP_SYSCALL)
		tracee_leave_syscall(tracee);
	tracee->signal = stop.signal == SIGPIPE ? 0 : stop.signal;
}

/* Returns whether to go on. It leaves the thread where registers can be written. */
static bool run_rest(struct finishing *finishing, const struct remote_syscall *rest)
{
	struct tracee *tracee = finishing->tracee;
	struct remote_registers registers = tracee->registers;
	struct thread_status status;
	struct stop stop;
	bool goes_on;
	long result;

	arch_remote_syscall(&registers, rest);
	tracee_set_registers(tracee, &registers);
	stop = resume(finishing);
	if (stop.kind != STOP_SYSCALL)
		return is_passing(finishing, stop);
	if (resume(finishing).kind != STOP_SYSCALL || !tracee_get_registers(tracee, &registers)) {
		finishing->gone = true;
		return false;
	}
	result = arch_remote_syscall_result(&registers);
	status = thread_status(tracee->pid, tracee->tid);
	goes_on =
		partial_call_advance(finishing->partial, result, finishing->asked || status.pending & ~status.blocked);
	if (!is_passing(finishing, tracee_leave_syscall(tracee)))
		return false;
	if (result == -EPIPE && finishing->partial->on_socket)
		drop_sigpipe(finishing);
	return goes_on;
}

void finish_call(struct tracee *tracee, struct partial_call *partial, void (*takes_long)(void *context), void *context)
{
	struct finishing finishing = {tracee, partial, clock_ns() + MOMENT_NS, takes_long, context};
	struct remote_syscall rest;
	bool goes_on = true;

	while (goes_on && partial_call_rest(partial, &rest))
		goes_on = finishing.asked ? lend(&finishing) : run_rest(&finishing, &rest);
	if (finishing.gone)
		return;
	partial_call_end(partial);
	arch_remote_set_syscall_result(&tracee->registers, partial->result);
	tracee_release(tracee);
}
