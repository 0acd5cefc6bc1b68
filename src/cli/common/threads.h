/* The command's own threads, and jobs that one of them does in the background. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A detached thread that takes no signal but those of its own faults on a truncated file. */
bool start_thread(void *(*run)(void *), void *argument);

/* Work in pieces, which any thread may do in any order. */
struct job {
	void (*run)(struct job *job, size_t piece);
	size_t pieces;

	size_t taken, done;
	struct job *next;
};

/* The job must last for good. */
void job_start(struct job *job);

/* Does the pieces that no thread has taken, and waits for the others. */
void job_finish(struct job *job);
