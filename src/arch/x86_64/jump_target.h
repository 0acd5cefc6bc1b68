/* The stack pointer that glibc's longjmp() and setcontext() are about to load. */
#pragma once

#include <stdint.h>
#include <ucontext.h>

#include "sys.h"

#define JUMP_BUFFER_SP 6
#define POINTER_GUARD 0x30 /* from the thread pointer */
#define GUARD_ROTATION 17

/* swapcontext() does not call setcontext(). */
#define ARCH_SWAP_CALLS_SET_WITHIN 0

static inline uintptr_t arch_jump_buffer_sp(const uint64_t *buffer)
{
	uint64_t word = buffer[JUMP_BUFFER_SP];

	return (word >> GUARD_ROTATION | word << (64 - GUARD_ROTATION)) ^
	       *(const uint64_t *)(arch_thread_pointer() + POINTER_GUARD);
}

static inline uintptr_t arch_context_sp(const ucontext_t *context)
{
	return context->uc_mcontext.gregs[REG_RSP];
}
