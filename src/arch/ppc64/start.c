#include "arch/start.h"

/* A function in r7 would be run at exit, and r12 has to hold the entry point. */
void arch_enter_program(const uint64_t *stack, uintptr_t entry)
{
	register const uint64_t *r3 __asm__("r3") = stack;
	register uintptr_t r12 __asm__("r12") = entry;

	__asm__ volatile("mr 1,3\n\tmtctr 12\n\tli 3,0\n\tli 4,0\n\tli 5,0\n\tli 6,0\n\tli 7,0\n\tmtlr 3\n\tbctr"
			 :
			 : "r"(r3), "r"(r12)
			 : "memory");
	__builtin_unreachable();
}

long arch_set_thread_pointer(uintptr_t pointer)
{
	__asm__ volatile("mr 13,%0" : : "r"(pointer) : "memory");
	return 0;
}

uintptr_t arch_signal_restorer(void)
{
	return 0;
}
