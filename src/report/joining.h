/* The one function that `probe -p` calls in the shim. It is no interface for other programs. */
#pragma once

#include <probe.h>

#define JOIN_FUNCTION "probe_shim_join"
#define SHIM_THREAD_NAME "probe-session"

/* The user's own handlers expect the program's descriptors. */
#define JOIN_SHARE_DESCRIPTORS 1

/* Returns the id of the thread that serves the session, or a negative errno. `magic` is SESSION_MAGIC. */
PROBE_API long probe_shim_join(uint64_t magic, uint64_t flags);
