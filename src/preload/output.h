/*
 * Where the shim on its own writes. Programs close standard error as they exit, and daemons close everything. So it
 * keeps copies out of the way, among the highest descriptors, and checks before each write that the number still means
 * its file.
 */
#pragma once

#include "base/file.h"
#include "report/options.h"

struct kept {
	int fd, original; /* the copy, and what it was made of */
	struct file_id id;
};

/* Unless the program has put another file at that number. */
void kept_close(struct kept *kept);

/* Whether this process has written to its file, so that it must add to it. */
extern bool output_begun;

/* Returns whether no process came before this one. One that called exec() is still the first, but is no longer new. */
bool output_start(const struct options *options);

/* A child has a file of its own. */
void output_after_fork(void);

/* For struct out. */
int output_descriptor(void);
int error_descriptor(void);

/* The lowest of the numbers that are out of the way. */
int high_descriptors(void);
