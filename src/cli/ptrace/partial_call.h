/*
 * System calls that a stop ends with part of their work done, which the kernel then does not restart. This knows which
 * they are, and what call does the rest.
 */
#pragma once

#include <sys/socket.h>

#include "cli/ptrace/address_space.h"
#include "cli/ptrace/tracee.h"

/* What the rest of a call may have to point to. It lies where a signal's frame would. */
struct call_scratch {
	struct msghdr message;
	struct iovec piece;
};

struct partial_call {
	const struct address_space *space;
	const struct partial_kind *kind;
	struct remote_syscall original;
	long result; /* for the program, so far */
	bool on_socket, on_stream;
	size_t asked;	     /* of the latest rest, in bytes, events or messages */
	uintptr_t half_done; /* the struct mmsghdr that the latest rest goes on with, or 0 */
	uintptr_t scratch_at;
	struct call_scratch under_scratch;
	bool scratch_used;
};

/* Whether a stop of a thread that sleeps in this call could end it early, and whether that could be made good. */
bool could_be_cut_short(const struct remote_syscall *call);
bool can_be_finished(const struct address_space *space, const struct remote_syscall *call);

/* Returns false unless the stopped thread is leaving a call that may have had more to do. */
bool partial_call_begin(struct partial_call *partial, const struct address_space *space, const struct tracee *tracee);

/* Gives the next call to make. Returns false if nothing is left. */
bool partial_call_rest(struct partial_call *partial, struct remote_syscall *rest);

/* Adds that call's result. `disturbed` says that a stop or a signal came meanwhile. Returns whether to go on. */
bool partial_call_advance(struct partial_call *partial, long result, bool disturbed);

void partial_call_end(struct partial_call *partial);
