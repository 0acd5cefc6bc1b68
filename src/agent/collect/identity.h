/* Who is making a call, mostly with no system call. All of it is fit for a light handler. */
#pragma once

#include "agent/collect/writer.h"
#include "agent/engine/process_state.h"

struct caller_ids {
	pid_t pid, tid;
};

struct caller_ids asked_ids(struct writer *writer);

/* A child of vfork() runs as its parent's thread, and after a raw fork libc still has the parent's id. */
static inline struct caller_ids caller_ids(struct writer *writer)
{
	if (__builtin_expect(writer->id_checks || !process_state->is_sure_of_id, 0))
		return asked_ids(writer);
	return (struct caller_ids){(pid_t)writer->lane->owner.pid, cached_tid()};
}

/* Or NULL. */
const char *thread_name(struct writer *writer);

/* For the stand-ins: a handler for the functions that may start such a child, and what follows any change of a name. */
probe_handler before_sharing_thread;
void thread_names_changed(void);
