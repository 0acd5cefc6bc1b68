/* Where a hit keeps the program's registers. The frame ends 128 bytes below the program's stack pointer. */
#pragma once

#include "arch/hot.h"

#define RED_ZONE 128

#define F_RDI 0
#define F_RSI 8
#define F_RDX 16
#define F_RCX 24
#define F_R8 32
#define F_R9 40
#define F_RETVAL 48
#define F_SKIPPED 56
#define F_STACK_ARGS 64
#define F_CALLER 72
#define F_CALL_DATA 80
#define F_STATE 88
#define F_R10 120
#define F_R11 128
#define F_RBX 136
#define F_RBP 144
#define F_R12 152
#define F_R13 160
#define F_R14 168
#define F_R15 176
#define F_PC 184
#define F_CS 192
#define F_FLAGS 200
#define F_SP 208
#define F_SS 216
#define F_INTERRUPTED 224
#define F_EXIT F_SS /* these four until a jump needs their place */
#define F_MXCSR F_CS
#define F_X87_STATUS (F_CS + 4)
#define F_X87_CONTROL (F_CS + 6)
#define F_NEXT 232
#define F_RAX 240
#define F_CALL_SP (F_NEXT - 40) /* where a minimal routine's pushes end */
#define F_SIZE 248
#define F_TOP (F_SIZE + RED_ZONE) /* the program's stack pointer */

#define EXIT_NEXT 0
#define EXIT_STUB 1
#define EXIT_JUMP 2
#define EXIT_UNSTACKING 3 /* with the count in F_CS */

/*
 * A routine leaves by `jmp *next`, with every register restored but rsp, which is still this far down so that `next`
 * and `interrupted` lie in the red zone, safe from signals. So `resume` is one lea, of this size, before the displaced
 * instructions.
 */
#define EXIT_DEPTH 24
#define RESUME_SIZE 5

#define ARCH_STUB_SIZE 32
#define ARCH_STUB_RETURN 10
#define POOL_SIZE (RETURN_SLOTS * ARCH_STUB_SIZE)

/* For the spare routines of fast.S, and their struct spare. */
#define EMPTY_GAP 0xcc /* what fills the gap for a handler until one is copied there */
#define SPARE_HANDLER 24
#define SPARE_FIRST_WORD 32

/* What arch_call_full() saves. */
#define V_WIDTH 0
#define V_X87_SAVED 1
#define V_PARTIAL 0x10000 /* in the word at V_WIDTH */
#define V_SCRATCH 4
#define V_X87 16
#define V_MASKS 128
#define V_REGISTERS 192

#ifndef __ASSEMBLER__
struct frame {
	struct probe_hit hit; /* rdi, rsi, rdx, rcx, r8, r9 */
	struct hit_state state;
	uint64_t r10, r11, rbx, rbp, r12, r13, r14, r15;
	uint64_t pc, cs, flags, sp, exit; /* as iretq wants them, once ss has replaced the last */
	uint64_t interrupted;		  /* inside a function: the pc for unwinders, which no handler changes */
	uint64_t next;
	uint64_t rax;
};

struct vectors {
	uint8_t width; /* how many bytes of registers 0 to 15 are saved; the rest were zero. With 16, they lie packed */
	uint8_t x87_saved;
	bool partial; /* the frame still lacks pc, sp and the system flags */
	uint32_t scratch;
	_Alignas(16) uint8_t x87[112];
	uint64_t masks[8];
	uint8_t registers[32][64];
};

HOT_OFFSET(frame, state, F_STATE);
HOT_OFFSET(frame, pc, F_PC);
HOT_OFFSET(frame, rax, F_RAX);
HOT_OFFSET(vectors, x87, V_X87);
HOT_OFFSET(vectors, registers, V_REGISTERS);

/* The size of this processor's vector registers. */
extern uint8_t vector_width;

/* How far hot_thread and errno lie from the thread pointer. */
extern int32_t thread_offset;
extern int64_t errno_from_thread;

/* A `resume` that only returns. */
extern const char resume_and_return[];

static inline uint64_t *frame_top(struct frame *frame)
{
	return (uint64_t *)((uintptr_t)frame + F_TOP);
}

/* A return stub pushes the return address again, so a return's frame lies where its entry's did. */
static inline void frame_open(struct frame *frame)
{
	frame->hit.stack_args = frame_top(frame) + 1;
	frame->hit.retval = frame->rax;
	frame->pc = frame->state.phase == HIT_AFTER ? frame->next : frame->state.site->address;
	frame->sp = (uintptr_t)(frame_top(frame) + (frame->state.phase == HIT_RETURN));
	frame->exit = EXIT_NEXT;
}

static inline uintptr_t frame_call_sp(const struct frame *frame)
{
	return (uintptr_t)frame + F_CALL_SP;
}

static inline size_t frame_extra_stack(void)
{
	return 0;
}

static inline uintptr_t frame_return_address(struct frame *frame)
{
	return *frame_top(frame);
}

static inline void frame_set_return_address(struct frame *frame, uintptr_t address)
{
	*frame_top(frame) = address;
}

static inline void frame_exit_resume(struct frame *frame, uintptr_t resume)
{
	frame->next = resume;
}

static inline void frame_exit_through(struct frame *frame, uintptr_t resume, uintptr_t stub)
{
	frame->pc = resume;
	frame->next = stub;
	frame->exit = EXIT_STUB;
}

static inline void frame_exit_unstacking(struct frame *frame, uintptr_t resume, unsigned count)
{
	frame->next = resume;
	frame->cs = count;
	frame->exit = EXIT_UNSTACKING;
}

static inline uintptr_t frame_skip(struct frame *frame)
{
	frame->rax = frame->hit.retval;
	return (uintptr_t)resume_and_return;
}

static inline void frame_exit_return(struct frame *frame)
{
	frame->next = frame_skip(frame);
}

static inline void frame_exit_jump(struct frame *frame)
{
	if (frame->state.phase == HIT_RETURN)
		frame->rax = frame->hit.retval;
	frame->exit = EXIT_JUMP;
}

static inline void frame_exit_after(struct frame *frame)
{
	frame->exit = EXIT_JUMP;
}
#endif
