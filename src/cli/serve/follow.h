/* The main thread's part of a session: it reads results until the caller says that the run is over. */
#pragma once

#include <stdbool.h>
#include <sys/resource.h>

/* Ignores the signals of a failed write, and allows a descriptor for each of many programs. Children inherit both. */
void follow_prepare(void);

/* Lets us open as many files as the hard limit does. Returns the limits as they were. */
struct rlimit raise_file_limit(void);

/* `is_over` is asked many times a second, and after session_wake(). */
void follow(bool (*is_over)(void *context), void *context);

/* Has the processes that have ended looked for at once. */
void follow_notice_ending(void);
