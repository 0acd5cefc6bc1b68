/* The stack pointer that glibc's longjmp() and setcontext() are about to load. */
#pragma once

#include <stdint.h>
#include <sys/auxv.h>
#include <ucontext.h>

#define JUMP_BUFFER_SP 13

/* swapcontext() ends by calling setcontext(), within so many bytes of its start. */
#define ARCH_SWAP_CALLS_SET_WITHIN 512

static inline uintptr_t arch_jump_buffer_sp(const uint64_t *buffer)
{
	uint64_t guard; /* the second word of the kernel's random bytes */

	__builtin_memcpy(&guard, (const char *)getauxval(AT_RANDOM) + sizeof guard, sizeof guard);
	return buffer[JUMP_BUFFER_SP] ^ guard;
}

static inline uintptr_t arch_context_sp(const ucontext_t *context)
{
	return context->uc_mcontext.sp;
}
