/* Borrows one thread of a running process, has it do some work, and gives it back as it was. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "cli/ptrace/address_space.h"
#include "cli/ptrace/tracee.h"

/* A thread that is stopped, with its state saved and its signals held back. */
struct borrowed;

enum borrow_result {
	BORROW_DONE,
	BORROW_RETRY,  /* let the thread run on, and try again at another point */
	BORROW_FAILED, /* after complain() */
};

struct borrow_request {
	pid_t pid;
	bool calls_libc; /* the work will call dlopen() or malloc() */
	enum borrow_result (*work)(struct borrowed *thread, void *context);
	void *context;
	size_t context_size;
};

/*
 * work() runs in a forked process, with the caller's descriptors and with all signals blocked. Only the bytes at
 * `context` and the complaint come back. If it asks to retry until time is up, its last complaint is the reason given.
 */
bool borrow_thread(const struct borrow_request *request);

enum sighting {
	SETTLED,
	NOT_YET,  /* look again after it has run */
	IN_DOUBT, /* a sleeper is to be stopped; a stopped one gets a few more tries */
};

/* A look at every thread in turn. One that sleeps is stopped only if that is needed. */
struct survey {
	pid_t pid;
	enum sighting (*look_at_sleeper)(struct address_space *space, pid_t tid, const struct remote_syscall *call,
					 void *context);
	enum sighting (*look_at_stopped)(struct address_space *space, struct tracee *tracee, void *context);
	bool (*conclude)(struct address_space *space, void *context); /* once all are settled */
	void *context;
};

/* It runs in a forked process too, and only the conclusion comes back. Gives false if some thread did not settle. */
bool survey_threads(const struct survey *survey);

pid_t borrowed_tid(const struct borrowed *thread);

/* The signal mask that the thread will be given back. */
uint64_t *borrowed_signal_mask(struct borrowed *thread);

/* These reach read-only pages too. They do not complain. */
bool borrowed_read(const struct borrowed *thread, uintptr_t address, void *to, size_t size);
bool borrowed_write(const struct borrowed *thread, uintptr_t address, const void *from, size_t size);

/*
 * Returns the result or a negative errno. It calls no function of the program's, and writes nothing to its text or
 * stack. The thread's seccomp filter applies, and a call that it traps gives -ENOSYS.
 */
long borrowed_syscall(struct borrowed *thread, long number, const uint64_t args[6]);

/* Calls function(a, b) on a stack that the caller mapped. Complains if it faults or takes over 20 s. */
bool borrowed_call(struct borrowed *thread, uintptr_t stack_top, uintptr_t function, uint64_t a, uint64_t b,
		   uint64_t *result);
