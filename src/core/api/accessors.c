/* Makes functions of the inline accessors too, for languages that cannot read a C header. */
#define PROBE_EXPORT_ACCESSORS
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#include <probe.h> /* defines them */
