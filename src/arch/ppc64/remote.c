/*
 * Calls on another process's thread. At a ptrace stop the kernel has yet to restart a system call, and goes by `trap`
 * and r3. After sc an error is positive and flagged in CR0; after scv it is negative.
 */
#include "arch/remote.h"

#include <errno.h>
#include <linux/audit.h>
#include <signal.h>
#include <sys/ptrace.h>

#include "arch/arch.h"
#include "base/util.h"

#define ERESTARTSYS 512
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516
#define TRAP_SC 0xc00
#define TRAP_SCV 0x3000
#define CR0_SUMMARY_OVERFLOW 0x10000000

const unsigned arch_remote_register_sets[] = {NT_PRFPREG, NT_PPC_VMX, NT_PPC_VSX, 0};
const uint32_t arch_audit_arch = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? AUDIT_ARCH_PPC64LE : AUDIT_ARCH_PPC64;

/* The errno of the system call that the thread is coming out of, if any. */
static long syscall_error(const uint64_t *words)
{
	if (words[PT_TRAP] == TRAP_SCV)
		return (long)-words[PT_R3];
	return words[PT_TRAP] == TRAP_SC && words[PT_CCR] & CR0_SUMMARY_OVERFLOW ? (long)words[PT_R3] : 0;
}

struct remote_place arch_remote_place(const struct remote_registers *registers, const struct remote_syscall *before)
{
	const uint64_t *words = registers->words;
	long error = syscall_error(words);
	bool cut_short = error == EINTR || (error >= ERESTARTSYS && error <= ERESTART_RESTARTBLOCK);

	(void)before;
	return (struct remote_place){words[PT_NIP], words[PT_R1] - RED_ZONE, cut_short ? (long)words[PT_R0] : -1};
}

void arch_remote_restart(struct remote_registers *registers, const struct remote_syscall *before)
{
	uint64_t *words = registers->words;

	(void)before;
	if (syscall_error(words) == EINTR)
		words[PT_R3] = words[PT_TRAP] == TRAP_SCV ? -ERESTARTNOHAND : ERESTARTNOHAND;
}

/* The callee writes to its caller's frame, so it gets one, with an empty back chain. */
int arch_remote_call(pid_t tid, struct remote_registers *registers, uintptr_t stack, uintptr_t function, uint64_t a,
		     uint64_t b)
{
	uint64_t *words = registers->words;

	words[PT_R1] = align_down(stack, 16) - FIRST_STACK_ARG;
	words[PT_NIP] = words[PT_R12] = function;
	words[PT_R3] = a;
	words[PT_R4] = b;
	words[PT_LNK] = 0;
	words[PT_TRAP] = 0;
	return ptrace(PTRACE_POKEDATA, tid, words[PT_R1], 0) ? -errno : 0;
}

uint64_t arch_remote_result(const struct remote_registers *registers)
{
	return registers->words[PT_R3];
}
