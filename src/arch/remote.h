/* The seam for calling a function on a thread of another process, which ptrace holds. Only the command uses it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/*
 * What /proc/PID/task/TID/syscall showed of a sleeping thread just before it was stopped. The number is -1 if nothing.
 */
struct remote_syscall {
	long number;
	uint64_t args[6];
	uintptr_t sp, pc;
};

/* The thread's NT_PRSTATUS register set. */
struct remote_registers {
	uint64_t words[64];
};

struct remote_place {
	uintptr_t pc;
	uintptr_t stack; /* the highest address that the thread does not use: its stack pointer less the red zone */
	long syscall;	 /* the system call that the stop cut short, or -1 */
};

/* The other NT_ register sets to save, in the order to restore them, ending with 0. The kernel may lack some. */
extern const unsigned arch_remote_register_sets[];

/* The audit architecture that a seccomp filter sees. */
extern const uint32_t arch_audit_arch;

struct remote_place arch_remote_place(const struct remote_registers *registers, const struct remote_syscall *before);

/* Makes a system call that the stop ended with EINTR start again, as the kernel does for the others. */
void arch_remote_restart(struct remote_registers *registers, const struct remote_syscall *before);

/*
 * Sets up a call of function(a, b) below `stack`, which faults at pc 0 when it returns. Returns 0 or a negative errno.
 */
int arch_remote_call(pid_t tid, struct remote_registers *registers, uintptr_t stack, uintptr_t function, uint64_t a,
		     uint64_t b);

uint64_t arch_remote_result(const struct remote_registers *registers);
