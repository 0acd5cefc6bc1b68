#include "arch/start.h"

#include <asm/prctl.h>

#include "base/syscalls.h"

#define TEXT(word) #word
#define NUMBER(macro) TEXT(macro)

/* A function in rdx would be run at exit. */
void arch_enter_program(const uint64_t *stack, uintptr_t entry)
{
	__asm__ volatile("mov %0,%%rsp\n\txor %%ebp,%%ebp\n\tjmp *%1"
			 :
			 : "D"(stack), "S"(entry), "a"(0), "b"(0), "c"(0), "d"(0)
			 : "memory");
	__builtin_unreachable();
}

long arch_set_thread_pointer(uintptr_t pointer)
{
	return system_call(SYS_arch_prctl, ARCH_SET_FS, (long)pointer, 0, 0, 0, 0);
}

/* Unwinders know it by these very instructions, and look one byte before it for a table. */
__asm__(".pushsection .text\n\tnop\n.globl return_from_signal\n.hidden return_from_signal\nreturn_from_signal:\n"
	"\tmovq $" NUMBER(SYS_rt_sigreturn) ",%rax\n\tsyscall\n.popsection");

uintptr_t arch_signal_restorer(void)
{
	extern const char return_from_signal[] __attribute__((visibility("hidden")));

	return (uintptr_t)return_from_signal;
}
