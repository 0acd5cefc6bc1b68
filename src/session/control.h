/* How `probe` drives the agent in a process that already runs: it calls the agent's entry point on a stopped thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "session/runtime.h"

#define AGENT_FILE_NAME "libprobe-preload.so"

/* A note in the first page of every release's agent, so that one is never put beside another. It leads to the area
 * below, and to where the agent starts in a static program. */
#define AGENT_MARK "libprobe agent"

enum control_command {
	CONTROL_OPEN,	/* makes an empty memory file, and sets `fd` */
	CONTROL_JOIN,	/* maps the channel and closes that file; tells `probe` its modules, and does not wait */
	CONTROL_ARM,	/* attaches the probes */
	CONTROL_DETACH, /* returns how many calls that are still open keep a return stub */
	CONTROL_MEND,	/* has libprobe.so take out the patches that lay under ours */
	CONTROL_LEAVE,	/* unmaps all but the agent's image */
};

struct agent_range {
	uintptr_t start, end;
};

#define AUXV_MAX 64

/* The agent has this much room for a struct control and the filters, at its start, and for a stack. */
#define CONTROL_AREA_BYTES (128 << 10)
#define CONTROL_FILTER_BYTES (32 << 10)

/* The result is -EAGAIN if the loader is at work, and any other negative errno comes with a message. */
struct control {
	uint32_t command;
	int32_t fd, segment; /* as in REQUEST_CHANNEL */
	uint64_t token;
	uint64_t auxv[2 * AUXV_MAX];
	struct runtime runtime; /* if the program is static */
	uint64_t signal_mask;	/* the thread's own, which the agent may change */
	uint64_t filters_size;	/* of the process's seccomp filters, which follow this struct */
	bool insists;		/* CONTROL_DETACH: this is the last try */
	bool tried_clearing;	/* CONTROL_DETACH: `probe` has done what it can to clear the threads of stubs */
	bool stacks_are_clear;	/* CONTROL_DETACH: no thread has a return stub, or is on a hop, any more */

	/* From CONTROL_ARM, which has then done nothing: each thread is to get this thread pointer first. */
	uint64_t thread_pointer;
	bool has_set_thread_pointers;

	/* From CONTROL_DETACH: where the agent has memory or code, beside its image. */
	uint64_t ranges, range_count; /* of struct agent_range */
	struct agent_range go_module; /* the module whose Go runtime it has probed, or zeros */
	bool had_go_traps;	      /* so a thread is clear only with no SIGTRAP on its way */
	bool is_unused;		      /* it was put into the running process, and no session is left */
	bool could_leave;	      /* and no patch either */

	bool keeps_stubs, needs_mending; /* from CONTROL_DETACH */

	/* From CONTROL_LEAVE, before it unmaps. A child that is forked just then keeps an image that must never run. */
	bool has_left;
	char message[400];
};
