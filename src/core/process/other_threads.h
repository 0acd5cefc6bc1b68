/* Looks at this process's other threads through /proc. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum thread_answer { THREAD_NO, THREAD_NOT_YET, THREAD_YES };

/* `status` is the thread's file of that name. `memory` starts as 0, and lasts from one look at the thread to the next.
 */
typedef enum thread_answer thread_test(pid_t tid, const char *status, int64_t *memory);

/* Asks about each other thread until the answer is yes, for a while. Returns whether it came to be so for all. */
bool other_threads_come_to(thread_test *test);
