/*
 * Calls on another process's thread. Before a ptrace stop the kernel has already set up the restart of a system call,
 * with the pc back on its `svc`, and has forgotten its number. So only `before` shows that there was one.
 */
#include "arch/remote.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>

#include "arch/arch.h"
#include "base/util.h"

#define PSTATE_BTYPE 0xc00

/* The words of NT_PRSTATUS. */
enum { X0, X1, X8 = 8, X30 = 30, SP, PC, PSTATE };

const unsigned arch_remote_register_sets[] = {NT_PRFPREG, NT_ARM_SVE, 0};
const uint32_t arch_audit_arch = AUDIT_ARCH_AARCH64;

static bool is_in_call(const uint64_t *words, const struct remote_syscall *before)
{
	return before->number >= 0 && words[X8] == (uint64_t)before->number && words[SP] == before->sp &&
	       memcmp(&words[X1], &before->args[1], sizeof before->args - sizeof *before->args) == 0;
}

static bool is_rewound(const uint64_t *words, const struct remote_syscall *before)
{
	return is_in_call(words, before) && words[PC] == before->pc - 4;
}

static bool is_interrupted(const uint64_t *words, const struct remote_syscall *before)
{
	return is_in_call(words, before) && words[PC] == before->pc && (int64_t)words[X0] == -EINTR;
}

struct remote_place arch_remote_place(const struct remote_registers *registers, const struct remote_syscall *before)
{
	const uint64_t *words = registers->words;
	bool cut_short = is_rewound(words, before) || is_interrupted(words, before);

	return (struct remote_place){words[PC], words[SP], cut_short ? before->number : -1};
}

/* The kernel keeps the deadline of these for restart_syscall(), but switches to that only at the stop that cut them. */
static bool waits_for_an_interval(const struct remote_syscall *call)
{
	return call->number == SYS_nanosleep ||
	       (call->number == SYS_clock_nanosleep && !(call->args[1] & TIMER_ABSTIME)) ||
	       (call->number == SYS_futex && (call->args[1] & FUTEX_CMD_MASK & UINT32_MAX) == FUTEX_WAIT &&
		call->args[3]);
}

void arch_remote_restart(struct remote_registers *registers, const struct remote_syscall *before)
{
	uint64_t *words = registers->words;

	if (is_interrupted(words, before)) {
		words[PC] -= 4;
		words[X0] = before->args[0];
	} else if (is_rewound(words, before) && waits_for_an_interval(before)) {
		words[X8] = SYS_restart_syscall;
	}
}

int arch_remote_call(pid_t tid, struct remote_registers *registers, uintptr_t stack, uintptr_t function, uint64_t a,
		     uint64_t b)
{
	uint64_t *words = registers->words;

	(void)tid;
	words[X0] = a;
	words[X1] = b;
	words[X30] = 0;
	words[SP] = align_down(stack, 16);
	words[PC] = function;
	words[PSTATE] &= ~PSTATE_BTYPE;
	return 0;
}

uint64_t arch_remote_result(const struct remote_registers *registers)
{
	return registers->words[X0];
}
