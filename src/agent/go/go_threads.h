/* The stacks that hits in Go code run on, and the goroutine that a hit belongs to. */
#pragma once

#include "agent/engine/threads.h"
#include "arch/go.h"
#include "core/hit/goroutine.h"
#include "session/messages.h"

#define GO_PREEMPTION SIGURG

/* The runtime cannot preempt in a detour or a hit. The thread's next hit sends such a signal again, before it starts.
 */
enum go_preemption { PREEMPTION_NONE, PREEMPTION_MISSED, PREEMPTION_REPEATED };

/* The top of a stack; see arch/go.h. */
struct go_stack {
	_Alignas(16) uint64_t is_free;
	struct goroutine *last;	 /* of its last hit on a goroutine's stack */
	struct goroutine system; /* for its hits on any other stack */
	pid_t tid;		 /* whose calls those are */
	enum go_preemption preemption;

	struct go_stack *outer, *inner; /* an inner one serves a signal handler */
	uintptr_t handler_frame;

	uint64_t signal_mask; /* for the system call that its last hit came before */
};

#define GO_STACK_BYTES (64 << 10)

/* The start of the runtime's `g`, which no release has changed. */
struct go_g {
	uintptr_t low, high;
};

extern uint32_t go_id_in_g __attribute__((visibility("hidden")));

static inline uint64_t go_id_of(const struct go_g *g)
{
	return *(const uint64_t *)((const char *)g + go_id_in_g);
}

/* Once, within an operation, before any Go site is built. Returns NULL, or why there can be none. */
const char *go_threads_start(const struct go_answer *answer, uintptr_t finds_g);

/* With no libc, gives this thread its thread pointer. It counts for the functions that are called afterwards. */
void go_thread_set(uintptr_t g);

/* The stack for this thread's next hit, and the one for a signal that may interrupt that. NULL if memory is out. */
struct go_stack *go_stack_of(struct thread *thread);
struct go_stack *go_stack_inner(struct go_stack *stack);

/* Finds what is kept for a `g`, or makes it. Returns NULL if memory is out. */
struct goroutine *goroutine_of(uintptr_t g);

/* Drops what it holds of an earlier goroutine with that `g`. */
void goroutine_renew(struct goroutine *goroutine, const struct go_g *g);

static inline struct frame *go_frame_of(struct go_stack *stack)
{
	return (struct frame *)((char *)stack - ARCH_GO_FRAME);
}

static inline struct go_stack *go_stack_above(struct frame *frame)
{
	return (struct go_stack *)((char *)frame + ARCH_GO_FRAME);
}
