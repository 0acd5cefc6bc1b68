/* The seam for calling a function on a thread of another process, which ptrace holds. Only the command uses it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* What the kernel has a system call return when it means to start it again. Only a tracer sees these. */
#define ERESTARTSYS 512
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516

#define SIGNAL_RETURN_MAX 12
#define CALL_BYTES_MAX 8

/*
 * A system call, whose number is -1 if there is none. `pc` is just after its instruction. A parameter named `before` is
 * what /proc/PID/task/TID/syscall showed of a sleeping thread just before it was stopped.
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

/* How much of a set that was read into `size` bytes is to be written back. */
size_t arch_remote_set_size(unsigned set, const void *contents, size_t size);

/* False if the stopped thread is in a mode that a system call would end, or that ordinary code cannot run in. */
bool arch_remote_can_run(pid_t tid);

/* Whether the processor checks the stopped thread's returns against a shadow stack. */
bool arch_remote_has_shadow_stack(pid_t tid);

struct syscall_instruction {
	uint8_t bytes[4];
	size_t size, alignment;
};

extern const struct syscall_instruction arch_syscall_instruction;

/* Whether this is the code that signal handlers return to. */
bool arch_is_signal_return(const uint8_t code[SIGNAL_RETURN_MAX]);

/* Whether the code that ends with these bytes could end in a call. */
bool arch_ends_in_call(const uint8_t code[CALL_BYTES_MAX]);

struct remote_place arch_remote_place(const struct remote_registers *registers, const struct remote_syscall *before);

/* Makes a system call that the stop ended with EINTR start again, as the kernel does for the others. */
void arch_remote_restart(struct remote_registers *registers, const struct remote_syscall *before);

/*
 * Sets up a call of function(a, b) below `stack`, which faults at pc 0 when it returns; with a shadow stack, at the
 * return itself. Returns 0 or a negative errno.
 */
int arch_remote_call(pid_t tid, struct remote_registers *registers, uintptr_t stack, uintptr_t function, uint64_t a,
		     uint64_t b);

uint64_t arch_remote_result(const struct remote_registers *registers);

/* The general or link register with this DWARF number, or NULL. */
const uint64_t *arch_remote_register(const struct remote_registers *registers, unsigned number);

/* 0 where there is none. */
uintptr_t arch_remote_link_register(const struct remote_registers *registers);

/* The first reads the stopped thread itself. The second may only change `registers`, which are then to be set. */
uintptr_t arch_remote_thread_pointer(pid_t tid);
bool arch_remote_set_thread_pointer(pid_t tid, struct remote_registers *registers, uintptr_t pointer);

void arch_remote_jump(struct remote_registers *registers, uintptr_t pc);

/* If not, arch_remote_ending_syscall() may need `before` to know of a call. */
extern const bool arch_stop_keeps_arguments;

/* The system call that a stopped thread is on its way out of. One that the kernel will restart may not show. */
struct remote_syscall arch_remote_ending_syscall(pid_t tid, const struct remote_registers *registers,
						 const struct remote_syscall *before);

/* Puts the thread in front of the instruction that ends at call->pc, and out of any call that it was in. */
void arch_remote_syscall(struct remote_registers *registers, const struct remote_syscall *call);

/* These are for a thread on its way out of a system call. An error is a negative errno. */
long arch_remote_syscall_result(const struct remote_registers *registers);
void arch_remote_set_syscall_result(struct remote_registers *registers, long result);
