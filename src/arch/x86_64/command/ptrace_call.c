/* Calls on another process's thread. At a ptrace stop the kernel has yet to restart a system call, and goes by rax. */
#include "arch/ptrace_call.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "arch/arch.h"
#include "base/util.h"
#include "decode.h"

#define DIRECTION_FLAG 0x400
#define SET_SHADOW_STACK 0x204 /* NT_X86_SHSTK: its pointer */

const unsigned arch_remote_register_sets[] = {NT_PRFPREG, NT_X86_XSTATE, SET_SHADOW_STACK, 0};
const bool arch_stop_keeps_arguments = true;
const struct syscall_instruction arch_syscall_instruction = {{0x0f, 0x05}, 2, 1};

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

/* The set can be read only while that is enabled. */
bool arch_remote_has_shadow_stack(pid_t tid)
{
	uint64_t pointer;

	return ptrace(PTRACE_GETREGSET, tid, SET_SHADOW_STACK, &(struct iovec){&pointer, sizeof pointer}) == 0;
}

bool arch_is_signal_return(const uint8_t code[SIGNAL_RETURN_MAX])
{
	static const uint8_t mov_rax_syscall[] = {0x48, 0xc7, 0xc0, SYS_rt_sigreturn, 0, 0, 0, 0x0f, 0x05};
	static const uint8_t mov_eax_syscall[] = {0xb8, SYS_rt_sigreturn, 0, 0, 0, 0x0f, 0x05};

	return memcmp(code, mov_rax_syscall, sizeof mov_rax_syscall) == 0 ||
	       memcmp(code, mov_eax_syscall, sizeof mov_eax_syscall) == 0;
}

bool arch_ends_in_call(const uint8_t code[CALL_BYTES_MAX])
{
	struct insn insn;

	for (size_t at = 0; at < CALL_BYTES_MAX; at++)
		if (decode((struct code_view){code, CALL_BYTES_MAX}, at, &insn) && insn_calls(&insn) &&
		    at + insn.length == CALL_BYTES_MAX)
			return true;
	return false;
}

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

#define WORD(name) (offsetof(struct user_regs_struct, name) / sizeof(uint64_t))

const uint64_t *arch_remote_register(const struct remote_registers *registers, unsigned number)
{
	static const uint8_t words[] = {WORD(rax), WORD(rdx), WORD(rcx), WORD(rbx), WORD(rsi), WORD(rdi),
					WORD(rbp), WORD(rsp), WORD(r8),	 WORD(r9),  WORD(r10), WORD(r11),
					WORD(r12), WORD(r13), WORD(r14), WORD(r15)};

	return number < COUNT_OF(words) ? &registers->words[words[number]] : NULL;
}

uintptr_t arch_remote_link_register(const struct remote_registers *registers)
{
	(void)registers;
	return 0;
}

uintptr_t arch_remote_thread_pointer(pid_t tid)
{
	struct remote_registers registers = {0};

	ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &(struct iovec){&registers, sizeof registers});
	return registers.words[WORD(fs_base)];
}

bool arch_remote_set_thread_pointer(pid_t tid, struct remote_registers *registers, uintptr_t pointer)
{
	(void)tid;
	registers->words[WORD(fs_base)] = pointer;
	return true;
}

void arch_remote_jump(struct remote_registers *registers, uintptr_t pc)
{
	struct user_regs_struct named = unpack(registers);

	named.rip = pc;
	memcpy(registers, &named, sizeof named);
}

struct remote_syscall arch_remote_ending_syscall(pid_t tid, const struct remote_registers *registers,
						 const struct remote_syscall *before)
{
	struct user_regs_struct named = unpack(registers);

	(void)tid;
	(void)before;
	return (struct remote_syscall){MAX((long)named.orig_rax, -1),
				       {named.rdi, named.rsi, named.rdx, named.r10, named.r8, named.r9},
				       named.rsp,
				       named.rip};
}

void arch_remote_syscall(struct remote_registers *registers, const struct remote_syscall *call)
{
	struct user_regs_struct named = unpack(registers);

	named.rip = call->pc - arch_syscall_instruction.size;
	named.rax = call->number;
	named.orig_rax = -1;
	named.rdi = call->args[0];
	named.rsi = call->args[1];
	named.rdx = call->args[2];
	named.r10 = call->args[3];
	named.r8 = call->args[4];
	named.r9 = call->args[5];
	memcpy(registers, &named, sizeof named);
}

long arch_remote_syscall_result(const struct remote_registers *registers)
{
	return (long)unpack(registers).rax;
}

void arch_remote_set_syscall_result(struct remote_registers *registers, long result)
{
	struct user_regs_struct named = unpack(registers);

	named.rax = result;
	memcpy(registers, &named, sizeof named);
}
