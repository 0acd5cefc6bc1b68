/* Reads the seccomp filters of a process that already runs, so that neither we nor the agent make a call that they
 * forbid. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/vec.h"

struct borrowed;

/* Appends a stopped thread's, as base/seccomp_filter.h lists them. Returns false if it has some that we cannot know. */
bool filters_read(pid_t pid, pid_t tid, struct vec *filters);

/* Whether no thread has more than the first. */
bool threads_share_filters(pid_t pid);

/* Complains if they forbid what the agent cannot do without. */
bool filters_allow_agent(const struct vec *filters);

/* Makes a system call on the thread, or returns -EPERM. */
long filtered_syscall(struct borrowed *thread, const struct vec *filters, long number, const uint64_t args[6]);
