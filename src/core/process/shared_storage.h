/* Finds a task that clone() has started on our memory past pthread_create(), and so on some thread's TLS. */
#pragma once

#include <stdbool.h>

/* Only for a process that runs on glibc or musl. Gives false where it cannot tell. */
bool task_shares_storage(bool is_musl);
