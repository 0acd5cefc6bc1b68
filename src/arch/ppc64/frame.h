/* Where a hit keeps the program's registers: in a stack frame of its own, below the red zone. Offsets are from r1. */
#pragma once

#include "arch/hot.h"

#define RED_ZONE 512 /* the ABI's is 288 bytes, but hashst stores down to here */

/* The header that the ABI gives every frame, for its callees to use. */
#define HEADER_SPARE 12
#define HEADER_LR 16
#define HEADER_TOC 24
#define HEADER_END 32
#define FIRST_STACK_ARG (HEADER_END + 8 * 8)

#define F_STUB_CHAIN 40 /* a return stub pushes only down to here; see returns.S */
#define F_HIT 48	/* struct frame */
#define F_ARG(n) (F_HIT + 8 * ((n)-3))
#define F_RETVAL 112
#define F_SKIPPED 120
#define F_STACK_ARGS 128
#define F_CALLER 136
#define F_CALL_DATA 144
#define F_STATE 152
#define F_R0 184
#define F_R2 192
#define F_R11 200
#define F_R12 208
#define F_HIGH(n) (F_R11 + 8 * ((n)-11))
#define F_LR 368
#define F_CTR 376
#define F_CR 384
#define F_XER 392
#define F_PC 400
#define F_SP 408
#define F_NEXT 416
#define F_RESUME 424
#define F_THREAD 432
#define F_STUB 440
#define F_TOP (448 + RED_ZONE) /* the program's stack pointer */

#define ARCH_STUB_SIZE 32
#define ARCH_STUB_RETURN 4
#define POOL_SIZE (RETURN_SLOTS * ARCH_STUB_SIZE)

/* What arch_call_full() saves. */
#define V_FPSCR 0
#define V_HALVES_SWAPPED 8
#define V_VSCR 16
#define V_REGISTERS 32
#define V_SIZE (V_REGISTERS + 64 * 16)

/* Instructions that the assembly looks for. */
#define WORD_RELOAD_TOC 0xe8410018 /* ld r2,24(r1) */
#define WORD_BCTRL 0x4e800421
#define WORD_ADDIS_TOC 0x3c4c0000 /* addis r2,r12,0 */
#define WORD_LIS_TOC 0x3c400000	  /* lis r2,0 */
#define WORD_ADDI_TOC 0x38420000  /* addi r2,r2,0 */

/* The kernel's struct ucontext. */
#define CONTEXT_REGISTERS 232
#define CONTEXT_SIZE 1696

#ifndef __ASSEMBLER__
/*
 * Only a branch to LR or CTR can go anywhere, so a routine leaves for `next` through CTR, with the frame still there
 * and all registers restored but CTR, r12 and r1. A `resume` restores those, and goes on with direct branches.
 */
struct frame {
	struct probe_hit hit; /* r3 to r10 */
	struct hit_state state;
	uint64_t r0, r2, high[32 - 11];
	uint64_t lr, ctr, cr, xer;
	uint64_t pc, sp;
	uint64_t next;
	uint64_t resume; /* for the return stub to call */
	uint64_t thread; /* the fast routines' own */
	uint64_t stub;
};

struct vectors {
	uint64_t fpscr;
	uint64_t halves_swapped; /* 0 while each of vs0 to vs31 has its high half first, as stxvd2x stores it */
	uint32_t vscr[4];
	uint64_t registers[64][2];
};

HOT_OFFSET(frame, hit.retval, F_RETVAL - F_HIT);
HOT_OFFSET(frame, state, F_STATE - F_HIT);
HOT_OFFSET(frame, r0, F_R0 - F_HIT);
HOT_OFFSET(frame, lr, F_LR - F_HIT);
HOT_OFFSET(frame, stub, F_STUB - F_HIT);
HOT_OFFSET(vectors, registers, V_REGISTERS);

/* How far hot_thread lies from r13. */
extern int64_t thread_offset;

/* Values for `next`, in hit.S. */
extern const char resume_and_return[], resume_at_ctr[], resume_anywhere[], resume_through_stub[];

static inline uintptr_t frame_call_sp(const struct frame *frame)
{
	return (uintptr_t)frame - F_HIT;
}

static inline uintptr_t frame_top(const struct frame *frame)
{
	return frame_call_sp(frame) + F_TOP;
}

static inline void frame_open(struct frame *frame)
{
	frame->sp = frame_top(frame);
	frame->hit.stack_args = (uint64_t *)(frame->sp + FIRST_STACK_ARG);
	frame->hit.retval = frame->hit.arg[0];
	if (frame->state.phase != HIT_AFTER)
		frame->pc = frame->state.site->address;
}

static inline size_t frame_extra_stack(void)
{
	return 0;
}

static inline uintptr_t frame_return_address(struct frame *frame)
{
	return frame->lr;
}

static inline void frame_set_return_address(struct frame *frame, uintptr_t address)
{
	frame->lr = address;
}

static inline void frame_exit_resume(struct frame *frame, uintptr_t resume)
{
	frame->next = resume;
}

static inline void frame_exit_through(struct frame *frame, uintptr_t resume, uintptr_t stub)
{
	frame->stub = stub;
	frame->resume = resume;
	frame->next = (uintptr_t)resume_through_stub;
}

/* There is no shadow stack. */
static inline void frame_exit_unstacking(struct frame *frame, uintptr_t resume, unsigned count)
{
	(void)count;
	frame_exit_resume(frame, resume);
}

static inline uintptr_t frame_skip(struct frame *frame)
{
	frame->hit.arg[0] = frame->hit.retval;
	return (uintptr_t)resume_and_return;
}

static inline void frame_exit_return(struct frame *frame)
{
	frame->next = frame_skip(frame);
}

static inline void frame_exit_jump(struct frame *frame)
{
	bool same_stack = frame->sp == frame_top(frame);

	if (frame->state.phase == HIT_RETURN)
		frame->hit.arg[0] = frame->hit.retval;
	if (same_stack && frame->pc == (frame->lr & ~UINT64_C(3)))
		frame->next = (uintptr_t)resume_and_return;
	else if (same_stack && frame->pc == (frame->ctr & ~UINT64_C(3)))
		frame->next = (uintptr_t)resume_at_ctr;
	else
		frame->next = (uintptr_t)resume_anywhere;
}

/* The detour has set `next` if it has a direct branch to the pc. */
static inline void frame_exit_after(struct frame *frame)
{
	if (!frame->next)
		frame_exit_jump(frame);
}
#endif
