/* Whether a process may have pages that are filled on demand, with userfaultfd. A read of one would wait for that. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

bool process_has_lazy_pages(pid_t pid);
