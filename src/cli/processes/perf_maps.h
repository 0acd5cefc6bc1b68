/*
 * Names generated code from /tmp/perf-PID.map, which runtimes write for perf. Each line has a start and a size in
 * hexadecimal, and a name. The file is untrusted, and may be written as late as the process's exit.
 */
#pragma once

#include "cli/processes/asker.h"

/* Gives the asker's generated code a number, for its frames' `file`. */
uint32_t perf_map_add(struct asker *asker);

/* Returns NULL unless the frame is in generated code that has a name. That lasts until the next call. */
const char *perf_map_name(struct stack_frame frame);
