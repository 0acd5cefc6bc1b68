/* Where a hit keeps the program's registers. There is no red zone: the frame ends at the program's stack pointer. */
#pragma once

#include "arch/hot.h"

#define F_RETVAL 64
#define F_SKIPPED 72
#define F_STACK_ARGS 80
#define F_CALLER 88
#define F_CALL_DATA 96
#define F_STATE 104
#define F_VIA 136
#define F_X8 144
#define F_X29 312
#define F_X30 320
#define F_FLAGS 328
#define F_RESUME 336
#define F_NEXT 344
#define F_PC 352
#define F_ORIGIN 360
#define F_SP 368
#define F_SIZE 384

/*
 * Bits of hot_site.entry: the site follows the function's `paciasp` or `pacibsp`, which has to stay as its landing pad.
 * The detour authenticates x30 and signs it again before the body, so the routines see the plain return address.
 */
#define ENTRY_SIGNED_A 2
#define ENTRY_SIGNED_B 4

#define ARCH_STUB_SIZE 32
#define ARCH_STUB_RETURN 4
#define POOL_SIZE (RETURN_SLOTS * ARCH_STUB_SIZE)

/* What arch_call_full() saves. */
#define V_FPSR 0
#define V_LENGTH 16
#define V_REGISTERS 32
#define V_SCALABLE_COUNT 35 /* three lengths hold the predicates and ffr */

/* Bits of scalable_features, and of vectors.mode. */
#define SVE_BIT 0
#define SME_BIT 1

#define CPU_BUCKETS 8

#ifndef __ASSEMBLER__
struct frame {
	struct probe_hit hit; /* x0 to x7 */
	struct hit_state state;
	uint64_t via;	 /* after an indirect branch, its register; else 31 */
	uint64_t x8[23]; /* to x30 */
	uint64_t flags;
	uint64_t resume; /* code that pops x0, x1 and the frame */
	uint64_t next;	 /* `resume`, code that leads to it, or 0 to jump to pc */
	uint64_t pc;
	uint64_t origin; /* the pc that unwinders see */
	uint64_t sp;
	uint64_t via_value;
};

struct vectors {
	uint64_t fpsr, fpcr;
	uint64_t length; /* of one register, in bytes */
	uint64_t mode;	 /* SVE_BIT if they are z registers; SME_BIT too in streaming mode, which has no ffr */
	/* 32 vectors; with SVE, then 16 predicates and ffr, each an eighth as long. A signal frame has them so too. */
	uint8_t registers[];
};

/* What arch_init() found. It starts a page, so that the routines reach two fields with adrp and ldp. */
extern struct cpu {
	uintptr_t thread_offset; /* of hot_thread from the thread pointer */
	uint32_t *buckets;	 /* return_buckets and return_slots. The agent maps its pool later, and does without */
	uintptr_t slots;
	uint64_t hwcap, hwcap2;
} cpu __attribute__((visibility("hidden")));

HOT_OFFSET(frame, hit.caller, F_CALLER);
HOT_OFFSET(frame, state, F_STATE);
HOT_OFFSET(frame, via, F_VIA);
HOT_OFFSET(frame, x8, F_X8);
HOT_OFFSET(frame, flags, F_FLAGS);
HOT_OFFSET(frame, origin, F_ORIGIN);
HOT_OFFSET(frame, sp, F_SP);
HOT_OFFSET(vectors, length, V_LENGTH);
HOT_OFFSET(vectors, registers, V_REGISTERS);
HOT_OFFSET(cpu, buckets, CPU_BUCKETS);
_Static_assert(sizeof(struct frame) == F_SIZE, "F_SIZE");

extern uint64_t scalable_features __attribute__((visibility("hidden")));
void find_scalable_features(void);

/* The bytes in one of this thread's scalable vectors, or 0 if it has none in its present mode. */
size_t scalable_length(void) __attribute__((visibility("hidden")));

/* A `resume` that only returns. */
extern const char resume_and_return[] __attribute__((visibility("hidden")));

/* Pops frame->via addresses off the guarded control stack, and goes on to frame->resume. */
extern const char resume_through_stub[] __attribute__((visibility("hidden")));
extern const char unstack_and_resume[] __attribute__((visibility("hidden")));

/* Goes to frame->pc with every register as the frame has it. In jump.c, and called as a full handler. */
__attribute__((noreturn, visibility("hidden"))) void jump_to_frame(struct frame *frame);

/* Signs x30 again if frame->pc lies in the body of the function whose entry was hit. The first runs the second. */
void sign_for_jump(struct frame *frame);
__attribute__((visibility("hidden"))) void sign_if_in_body(struct frame *frame);

static inline uint64_t *frame_x(struct frame *frame, unsigned n)
{
	return n < 8 ? &frame->hit.arg[n] : &frame->x8[n - 8];
}

static inline void frame_open(struct frame *frame)
{
	frame->sp = (uintptr_t)(frame + 1);
	frame->hit.stack_args = (uint64_t *)frame->sp;
	frame->hit.retval = frame->hit.arg[0];
	if (frame->state.phase != HIT_AFTER)
		frame->pc = frame->state.site->address;
	else if (frame->via != 31)
		frame->via_value = *frame_x(frame, frame->via);
}

static inline uintptr_t frame_call_sp(const struct frame *frame)
{
	return (uintptr_t)frame;
}

/* A full handler has the vectors saved. Scalable ones may be saved once more, for a system call or a jump. */
static inline size_t frame_extra_stack(void)
{
	size_t length = scalable_length();

	return length ? 2 * (V_REGISTERS + V_SCALABLE_COUNT * length) : V_REGISTERS + 32 * 16;
}

/* At a return, the stub has put its return address there. */
static inline uintptr_t frame_return_address(struct frame *frame)
{
	return *frame_x(frame, 30);
}

static inline void frame_set_return_address(struct frame *frame, uintptr_t address)
{
	*frame_x(frame, 30) = address;
}

static inline void frame_exit_resume(struct frame *frame, uintptr_t resume)
{
	frame->next = resume;
}

/* Unwinders take the saved x30 for a return address, so it is the one that the stub's call will leave. */
static inline void frame_exit_through(struct frame *frame, uintptr_t resume, uintptr_t stub)
{
	frame->resume = resume;
	frame->next = (uintptr_t)resume_through_stub;
	frame_set_return_address(frame, stub + ARCH_STUB_RETURN);
}

static inline void frame_exit_unstacking(struct frame *frame, uintptr_t resume, unsigned count)
{
	frame->via = count;
	frame->resume = resume;
	frame->next = (uintptr_t)unstack_and_resume;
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
	if (frame->state.phase == HIT_RETURN)
		frame->hit.arg[0] = frame->hit.retval;
	if (frame->state.phase == HIT_ENTRY && frame->state.site->entry & (ENTRY_SIGNED_A | ENTRY_SIGNED_B))
		sign_for_jump(frame);
	frame->next = 0;
}

/* The detour has yet to take an indirect branch, and cannot if a handler changed its register. */
static inline void frame_exit_after(struct frame *frame)
{
	frame->next = frame->via == 31 || *frame_x(frame, frame->via) == frame->via_value ? frame->resume : 0;
}
#endif
