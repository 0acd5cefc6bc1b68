/*
 * Calls on another process's thread. At a ptrace stop the kernel has yet to restart a system call, and goes by `trap`
 * and r3. After sc an error is positive and flagged in CR0; after scv it is negative.
 */
#include "arch/ptrace_call.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "arch/arch.h"
#include "base/util.h"

#define TRAP_SC 0xc00
#define TRAP_SCV 0x3000
#define CR0_SUMMARY_OVERFLOW 0x10000000
#define DWARF_LINK_REGISTER 65
#define SC 0x44000002
#define LI_R0 0x38000000
#define ADDI_R1_R1 0x38210000

const unsigned arch_remote_register_sets[] = {NT_PRFPREG, NT_PPC_VMX, NT_PPC_VSX, 0};
const bool arch_stop_keeps_arguments = true;
const struct syscall_instruction arch_syscall_instruction = {{SC & 0xff, 0, 0, SC >> 24}, 4, 4};

size_t arch_remote_set_size(unsigned set, const void *contents, size_t size)
{
	(void)set;
	(void)contents;
	return size;
}

bool arch_remote_can_run(pid_t tid)
{
	(void)tid;
	return true;
}

bool arch_remote_has_shadow_stack(pid_t tid)
{
	(void)tid;
	return false;
}

bool arch_is_signal_return(const uint8_t code[SIGNAL_RETURN_MAX])
{
	uint32_t words[3];

	memcpy(words, code, sizeof words);
	return (words[0] & ~UINT16_MAX) == ADDI_R1_R1 && words[1] == (LI_R0 | SYS_rt_sigreturn) && words[2] == SC;
}

/* bc, b, and the branches to a register, each with its link bit. */
bool arch_ends_in_call(const uint8_t code[CALL_BYTES_MAX])
{
	uint32_t word;

	memcpy(&word, code + CALL_BYTES_MAX - sizeof word, sizeof word);
	return word & 1 && (word >> 26 == 16 || word >> 26 == 18 || word >> 26 == 19);
}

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

const uint64_t *arch_remote_register(const struct remote_registers *registers, unsigned number)
{
	if (number == DWARF_LINK_REGISTER)
		return &registers->words[PT_LNK];
	return number <= PT_R31 ? &registers->words[number] : NULL;
}

uintptr_t arch_remote_link_register(const struct remote_registers *registers)
{
	return registers->words[PT_LNK];
}

uintptr_t arch_remote_thread_pointer(pid_t tid)
{
	struct remote_registers registers = {0};

	ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &(struct iovec){&registers, sizeof registers});
	return registers.words[13];
}

bool arch_remote_set_thread_pointer(pid_t tid, struct remote_registers *registers, uintptr_t pointer)
{
	(void)tid;
	registers->words[13] = pointer;
	return true;
}

void arch_remote_jump(struct remote_registers *registers, uintptr_t pc)
{
	registers->words[PT_NIP] = pc;
}

struct remote_syscall arch_remote_ending_syscall(pid_t tid, const struct remote_registers *registers,
						 const struct remote_syscall *before)
{
	const uint64_t *words = registers->words;
	bool in_call = words[PT_TRAP] == TRAP_SC || words[PT_TRAP] == TRAP_SCV;

	(void)tid;
	(void)before;
	return (struct remote_syscall){
		in_call ? (long)words[PT_R0] : -1,
		{words[PT_ORIG_R3], words[PT_R4], words[PT_R5], words[PT_R6], words[PT_R7], words[PT_R8]},
		words[PT_R1],
		words[PT_NIP]};
}

void arch_remote_syscall(struct remote_registers *registers, const struct remote_syscall *call)
{
	uint64_t *words = registers->words;

	words[PT_NIP] = call->pc - arch_syscall_instruction.size;
	words[PT_R0] = call->number;
	words[PT_TRAP] = 0;
	memcpy(&words[PT_R3], call->args, sizeof call->args);
}

long arch_remote_syscall_result(const struct remote_registers *registers)
{
	long error = syscall_error(registers->words);

	return error ? -error : (long)registers->words[PT_R3];
}

void arch_remote_set_syscall_result(struct remote_registers *registers, long result)
{
	uint64_t *words = registers->words;

	words[PT_R3] = result;
	if (words[PT_TRAP] == TRAP_SCV)
		return;
	words[PT_CCR] &= ~(uint64_t)CR0_SUMMARY_OVERFLOW;
	if (result < 0) {
		words[PT_R3] = -result;
		words[PT_CCR] |= CR0_SUMMARY_OVERFLOW;
	}
}
