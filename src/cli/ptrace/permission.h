/* Why a process cannot be traced. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The name of the process that holds a borrowed thread. It does so for a moment, or gives it up when asked. */
#define BORROWER_NAME "probe-borrow"

/* Also true of a tracer that has gone. */
bool is_brief_tracer(long pid);

/* Says why the system refuses us. */
bool complain_of_permission(pid_t pid);
