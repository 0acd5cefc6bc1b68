/* Leaves the frames of Go code, by Go's own table. A walk follows the runtime from one of its stacks to another. */
#pragma once

#include "core/unwind/registers.h"
#include "core/unwind/stack_memory.h"

struct go_frame {
	enum go_frame_kind {
		GO_NO_FRAME, /* it is no Go code */
		GO_PLAIN,
		GO_OUTERMOST,
		GO_LOST,       /* it has moved the stack pointer in a way that we do not know */
		GO_INJECTED,   /* a signal handler has made it look as if it were called */
		GO_SCHEDULER,  /* the thread's goroutine may be another than the one that led here */
		GO_TO_SYSTEM,  /* it has moved from a goroutine's stack to the thread's */
		GO_MORE_STACK, /* the same, for a function that has no frame yet */
		GO_TO_C,
		GO_FROM_C,     /* it has moved back to a goroutine's stack */
		GO_CALLED_BY_C /* it keeps its caller's registers as C does */
	} kind;
	int32_t size;	       /* with the return address */
	int32_t return_offset; /* from the stack pointer, or -1 if that is in the link register */
};

struct go_frame go_frame_at(uintptr_t pc, bool is_stopped);

/* As frame_leave(). */
bool go_frame_leave(struct registers *registers, struct stack_memory *memory);
