/* Calls on another process's thread. At a ptrace stop the kernel has yet to restart a system call, and goes by rax. */
#include "arch/remote.h"

#include <errno.h>
#include <linux/audit.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "arch/arch.h"
#include "base/util.h"

#define ERESTARTSYS 512
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516
#define DIRECTION_FLAG 0x400

const unsigned arch_remote_register_sets[] = {NT_PRFPREG, NT_X86_XSTATE, 0};
const uint32_t arch_audit_arch = AUDIT_ARCH_X86_64;

static struct user_regs_struct unpack(const struct remote_registers *registers)
{
	struct user_regs_struct named;

	memcpy(&named, registers, sizeof named);
	return named;
}

struct remote_place arch_remote_place(const struct remote_registers *registers, const struct remote_syscall *before)
{
	struct user_regs_struct named = unpack(registers);
	long error = -(long)named.rax;
	bool cut_short = error == EINTR || (error >= ERESTARTSYS && error <= ERESTART_RESTARTBLOCK);

	(void)before;
	return (struct remote_place){named.rip, named.rsp - RED_ZONE, cut_short ? (long)named.orig_rax : -1};
}

void arch_remote_restart(struct remote_registers *registers, const struct remote_syscall *before)
{
	struct user_regs_struct named = unpack(registers);

	(void)before;
	if ((long)named.orig_rax >= 0 && (long)named.rax == -EINTR)
		named.rax = -ERESTARTNOHAND;
	memcpy(registers, &named, sizeof named);
}

int arch_remote_call(pid_t tid, struct remote_registers *registers, uintptr_t stack, uintptr_t function, uint64_t a,
		     uint64_t b)
{
	struct user_regs_struct named = unpack(registers);

	named.rsp = align_down(stack, 16) - 8;
	named.rip = function;
	named.rdi = a;
	named.rsi = b;
	named.rax = 0;
	named.orig_rax = -1;
	named.eflags &= ~DIRECTION_FLAG;
	memcpy(registers, &named, sizeof named);
	return ptrace(PTRACE_POKEDATA, tid, named.rsp, 0) ? -errno : 0;
}

uint64_t arch_remote_result(const struct remote_registers *registers)
{
	return unpack(registers).rax;
}
