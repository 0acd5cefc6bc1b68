/* The seam for starting the agent in a program that has no loader, before that program's first instruction. */
#pragma once

#include <stdint.h>

/*
 * For the command. The bootstrap is code that runs anywhere. It maps the agent's image from a descriptor, and jumps to
 * entry(the program's stack pointer, the image's address). It can also be entered at its last instruction.
 */
extern const uint8_t arch_bootstrap[], arch_bootstrap_values[], arch_bootstrap_last[], arch_bootstrap_end[];

struct bootstrap_values {
	uint64_t fd, size, text_size;
	uint64_t entry; /* from the image's start */
};

/* The rest is for the agent. This starts the program as the kernel would. */
_Noreturn void arch_enter_program(const uint64_t *stack, uintptr_t entry);

/* Returns 0 or a negative errno. A compiler may keep an earlier arch_thread_pointer() until the function ends. */
long arch_set_thread_pointer(uintptr_t pointer);

/* What a signal handler is to return to, or 0 if the kernel has such code of its own. */
uintptr_t arch_signal_restorer(void);
