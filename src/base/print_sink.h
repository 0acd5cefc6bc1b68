/* How the agent of `probe load` gets what probe_print() is given: it sets a variable that the library exports for this
 * alone. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Returns false if nobody listens. */
typedef bool print_sink(const char *text, size_t size);

#define PRINT_SINK_NAME "probe_private_print_sink"
