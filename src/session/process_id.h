/* Finds the process that a struct process_id means, in whatever pid namespace it is. */
#pragma once

#include <sys/types.h>

#include "session/layout.h"

/* A process that sees no /proc does not know its namespace, and then several may fit. */
bool process_could_be(pid_t pid, struct process_id id);

/* Its pid as we see it; 0 if it has ended; or -1 if that cannot be told. */
pid_t process_locate(struct process_id id);

bool process_has_ended(struct process_id id);

/* Lists the pids in /proc, as pid_t. */
bool list_processes(struct vec *pids);

/* Its effective user, or ours if that cannot be told. */
uid_t process_user(pid_t pid);
