/* What the library keeps for each thread that has hit a probe. */
#pragma once

#include "arch/arch.h"
#include "core/hit/goroutine.h"

#define SITES_MAX (1 << 20)

/* The low bits of hot_site.tag stand for the site. The high ones change whenever its hooks do. */
#define TAG_SITE_BITS 12
#define TAG_SITES (1 << TAG_SITE_BITS)

/* The mark of a thread that is in no hit, but must not take the fast routines. */
#define IDLE_MARK 1

struct small_stack {
	uintptr_t low;
	size_t size; /* or 0 */
};

/*
 * Blocks are never freed: a new thread takes over that of a dead one.
 *
 * The agent's handlers call nothing of the program's, so a hit within a hit comes from a signal handler. It runs on an
 * inner block, which has its own mark, open calls and results, and so disturbs nothing that it interrupted.
 */
struct thread {
	struct hot_thread hot;
	struct thread *next;
	pid_t tid;
	const volatile pid_t *tid_place; /* in the agent: see cached_tid() */
	uint32_t peeking;		 /* odd while it reads hooks that its mark does not protect */

	struct thread *inner, *outer;
	void *cells;	      /* in the agent: what its handlers keep for this block */
	void **running_cells; /* leads to `cells_in_use` of the outermost block */
	void *cells_in_use;   /* those of the block whose handler is running */

	struct holdings *holdings; /* of the agent's held.c */

	/* Of the agent's jumps.c, in the outermost block. */
	uintptr_t stack; /* tells a coroutine's stack from the thread's own, which is 0 */
	struct word_table *suspended;
	bool has_coroutines;

	/* Of the agent's go_hit.c, in the outermost block. It also sets `stack`, for as long as a hit in Go code runs.
	 */
	struct goroutine *goroutine;

	/* Of the agent's plain_loads.c, in the outermost block. */
	uint64_t loading_mark; /* the hit with this mark may use plain loads */
	uint64_t takes_faults; /* a period and a thread id: that thread blocks neither SIGSEGV nor SIGBUS */
	uint64_t masking_mark; /* the mask changes after the hit with this mark */
	pid_t ending_tid;      /* that thread is on its way out */
	uint32_t hits_to_wait; /* before a thread that blocked them is asked again */

	struct small_stack small_stack; /* of small_stack.c, in the outermost block: the one that it runs on */

	/* Of open_calls.c. */
	char *call_stack, *call_stack_end;
	struct parking *parking;
	uintptr_t left_low, left_high; /* the stack pointers of calls that are taken to have been left */
	pid_t calls_tid;
	bool has_parked; /* for other threads, which must not look into memory that may go */
};

/* What a thread has even before its first hit. */
struct thread_state {
	struct thread *self; /* NULL until then */
	uint32_t muted;
	uintptr_t own_call_sp; /* while the agent calls the loader from within a hit */
	bool joining, forking, in_operation;

	/* Of traps/signal_masks.c: what the program believes of SIGTRAP in this thread, and in its child of vfork(). */
	struct trap_belief {
		bool is_pending;
		unsigned blocked_in;
	} trap;
	bool spawn_resets_trap; /* its last posix_spawn() asked for the default action */
	struct vfork_child {
		pid_t pid;
		struct trap_belief trap;
		bool has_action; /* if not, it has its parent's */
		int flags;
		void (*handler)(int);
		uint64_t mask;
	} child;

	/* Of unwind/stack_memory.c. */
	struct own_stack {
		uintptr_t low, high; /* known to be readable */
		uintptr_t hole;	     /* what lies below this is another stack */
	} stack;
};
