/* A Go hit's frame. `next` is the detour's way on, which follows the site's address; see arch/go.h. */
#pragma once

#include "../frame.h"

#define ARCH_GO_FINDS_G "runtime.setg"
#define ARCH_GO_FRAME 256
#define F_GO_SP F_INTERRUPTED
#define GO_AFTER 1 /* added to the site's address */

#ifndef __ASSEMBLER__
extern ptrdiff_t go_g_offset __attribute__((visibility("hidden"))); /* from the thread pointer */

/* r14 holds it only in compiled code. */
static inline uintptr_t arch_go_g(void)
{
	uintptr_t g;

	__asm__ volatile("mov %%fs:(%1),%0" : "=r"(g) : "r"(go_g_offset));
	return g;
}

static inline uintptr_t frame_go_literal(const struct frame *frame)
{
	uintptr_t literal;

	__builtin_memcpy(&literal, (const char *)frame->next - sizeof literal, sizeof literal);
	return literal;
}

static inline const struct hot_site *frame_go_site(const struct frame *frame)
{
	return (const struct hot_site *)(frame_go_literal(frame) & ~(uintptr_t)GO_AFTER);
}

static inline bool frame_go_is_after(const struct frame *frame)
{
	return frame_go_literal(frame) & GO_AFTER;
}

static inline uintptr_t frame_go_sp(const struct frame *frame)
{
	return frame->interrupted;
}

static inline uint64_t frame_go_result(const struct frame *frame)
{
	return frame->rax;
}

/* rax, rbx, rcx, rdi, rsi and r8 */
static inline uint64_t *frame_go_argument(struct frame *frame, unsigned n)
{
	static const uint8_t places[] = {F_RAX, F_RBX, F_RCX, F_RDI, F_RSI, F_R8};

	return (uint64_t *)((char *)frame + places[n]);
}

static inline uint64_t *frame_go_system_word(struct frame *frame, unsigned n)
{
	static const uint8_t places[] = {F_RAX, F_RDI, F_RSI, F_RDX, F_R10, F_R8};

	return (uint64_t *)((char *)frame + places[n]);
}

static inline uintptr_t frame_go_caller(const struct frame *frame, uintptr_t sp)
{
	(void)frame;
	return *(const uintptr_t *)sp;
}
#endif
