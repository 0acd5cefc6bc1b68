#include "arch/start.h"

/* A function in x0 would be run at exit. Unlike a branch, a return needs no landing pad. */
void arch_enter_program(const uint64_t *stack, uintptr_t entry)
{
	register const uint64_t *x1 __asm__("x1") = stack;
	register uintptr_t x16 __asm__("x16") = entry;

	__asm__ volatile("mov sp,x1\n\tmov x0,#0\n\tmov x1,#0\n\tmov x29,#0\n\tmov x30,#0\n\tret x16"
			 :
			 : "r"(x1), "r"(x16)
			 : "memory");
	__builtin_unreachable();
}

long arch_set_thread_pointer(uintptr_t pointer)
{
	__asm__ volatile("msr tpidr_el0,%0" : : "r"(pointer) : "memory");
	return 0;
}

uintptr_t arch_signal_restorer(void)
{
	return 0;
}
