/* Takes our frames out of a backtrace, so that it is the one that the program would have had without probes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The library has frames among the program's where it stands in for libc, as in front of a signal handler. */
bool is_in_library(uintptr_t pc);

/* libc's own backtrace(), and what stands in for it. */
extern int (*libc_backtrace)(void **frames, int max);
int program_backtrace(void **frames, int max);
