/* Brings a running process into the session. It is stopped twice, and its files are analysed in between while it runs.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct joined {
	bool is_new;	   /* it had not come by the session from its parent */
	const char *fatal; /* what would be an error in a target, if this process were the only one */
};

/* With `is_only`, that is an error. */
bool join_process(pid_t pid, bool is_only, struct joined *joined);
