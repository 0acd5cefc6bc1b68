/* A Go hit's frame. `next` is the detour's way on, which follows the site's address; see arch/go.h. */
#pragma once

#include "../frame.h"

#define ARCH_GO_FINDS_G "runtime.load_g"
#define ARCH_GO_FRAME F_SIZE
#define F_GO_SP F_ORIGIN

#ifndef __ASSEMBLER__
uintptr_t arch_go_g(void);

static inline const struct hot_site *frame_go_site(const struct frame *frame)
{
	const struct hot_site *site;

	__builtin_memcpy(&site, (const char *)frame->next - sizeof(uintptr_t), sizeof(uintptr_t));
	return site;
}

static inline bool frame_go_is_after(const struct frame *frame)
{
	(void)frame;
	return false;
}

static inline uintptr_t frame_go_sp(const struct frame *frame)
{
	return frame->origin;
}

static inline uint64_t frame_go_result(const struct frame *frame)
{
	return frame->hit.arg[0];
}

static inline uint64_t *frame_go_argument(struct frame *frame, unsigned n)
{
	return &frame->hit.arg[n];
}

static inline uint64_t *frame_go_system_word(struct frame *frame, unsigned n)
{
	return n ? &frame->hit.arg[n - 1] : frame->x8;
}

static inline uintptr_t frame_go_caller(const struct frame *frame, uintptr_t sp)
{
	(void)sp;
	return frame->x8[30 - 8];
}
#endif
