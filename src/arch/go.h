/*
 * The seam for Go code, on a back end that has ARCH_PROBES_GO.
 *
 * A goroutine's stack may have no byte to spare. So a Go site's detour pushes nothing, and its routine moves to a stack
 * of ours before it saves a register. Each thread has such a stack, and one more for each signal that it is handling.
 * A struct go_stack lies at its top, and the hit's frame just below that.
 *
 * The back end's go/frame.h adds:
 *
 *   ARCH_GO_FINDS_G                  the runtime's function that shows where a thread keeps its `g`
 *   ARCH_GO_FRAME                    how far the frame lies below the struct go_stack
 *   arch_go_g()                      in the agent: the running `g`, or 0, in any code that may be probed
 *   frame_go_site(frame), frame_go_sp(frame)   the site, and the program's stack pointer there
 *   frame_go_is_after(frame)         whether the hit comes after the site's instruction
 *   frame_go_result(frame)           the register of the first integer result
 *   frame_go_argument(frame, n)      where one of the first six integer arguments lies
 *   frame_go_system_word(frame, n)   the same at a system call instruction, for its number and first five arguments
 *   frame_go_caller(frame, sp)       the return address, given the stack pointer at the function's entry
 */
#pragma once

#include "arch/arch.h"

#if ARCH_PROBES_GO
#include "go/frame.h"
#else
#define ARCH_GO_FINDS_G ""
#endif

/* Reading code. */

/* How many bytes the function's check of its stack takes. The runtime starts it again after it has grown the stack. */
size_t arch_go_stack_check(struct code_view function);

/*
 * The size of the instruction that leads on to this offset, if a probe that runs after it has better chances of a
 * branch than one on the short epilogue there. Otherwise 0.
 */
size_t arch_go_roomier_before(struct code_view function, size_t offset);

/* Whether a site at this offset would part the machine instructions that stand for one of the assembler's. */
bool arch_go_splits_sequence(struct code_view function, size_t offset);

/* Whether this assembly function may hold a value, at a call, a return or a system call, in a register that hits use.
 */
bool arch_go_holds_scratch(struct code_view function);

/* Hits. */

/* What the detours need to know. The agent sets it before the first is built. */
extern struct go_host {
	hit_routine *enter, *enter_anywhere; /* the second shows the registers that are dead at a call */
	struct go_stack *spare; /* for a thread that has none yet; its first word is 0 while it is in use */
	uint32_t pointer_in_m;	/* with no libc, the place in an `m` that serves as the thread pointer; else 0 */
} go_host;

HOT_OFFSET(go_host, spare, GO_HOST_SPARE);
HOT_OFFSET(go_host, pointer_in_m, GO_HOST_POINTER_IN_M);

#ifdef AGENT
hit_routine go_enter, go_enter_anywhere;

/* The routines call this. It returns NULL, or a copy of the frame on another stack, with which it is called again. */
struct frame *go_hit(struct frame *frame);

/* As arch_call_full(), for a frame of theirs. */
void arch_go_call_full(struct frame *frame, void *data, probe_handler *handler);

/* Takes the address of ARCH_GO_FINDS_G. Returns false if its code is of no known form. */
bool arch_go_start(uintptr_t finds_g);

/* With no libc: makes arch_thread_pointer() this one, from the next function call on. */
void arch_go_set_thread(uintptr_t pointer, uintptr_t g);

/* With no libc: the `g` that a signal has interrupted. */
uintptr_t arch_go_interrupted_g(const void *context, bool is_in_vdso);

/* What a traceback starts from. */
struct go_position {
	uintptr_t pc, sp, link;
};

struct go_position arch_go_position(const void *context);
void arch_go_set_position(void *context, struct go_position position);
struct go_position arch_go_hit_position(const struct frame *frame);

/* For a hit that has changed nothing yet. The second puts a signal's context at the site, as it was before the hit. */
bool arch_go_can_take_back(const struct frame *frame);
void arch_go_take_back(void *context, struct frame *frame);

/* For a context at a function's first instruction: puts it back at the call, if that is a direct one of this function.
 */
void arch_go_undo_call(void *context, const uint8_t *return_address);
#endif
