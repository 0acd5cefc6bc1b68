/* What a hit in Go code does. The routines enter it through go_hit(), which arch/go.h declares. */
#pragma once

#include <probe.h>

/* The handler of a function's exits. Its data is how far the stack pointer there is below that of the entry. */
probe_handler go_on_exit;

/* For other handlers. These end, as unfinished, the calls that lie as deep as the hit or deeper; and all calls. */
void go_leave_calls_here(const struct probe_hit *hit);
void go_leave_all_calls(void);
