/* Stands in for the functions of libc by which a process runs another program, enters a sandbox, or ends. */
#pragma once

#include "agent/collect/collector.h"

/* Within an operation. Under the shim alone, `reports_at_exit` has a process wait for its report. */
int libc_hooks_start(bool reports_at_exit);
void libc_hooks_stop(void);

/* Under the shim alone, has the report written of a process that is about to end. */
void report_before_exit(void);

/* Ends returns, and says so: for a task that runs on a thread's TLS, or if clone() is to make one with these flags. */
void note_shared_storage(struct collector *collector);
void note_clone(uint64_t flags);
