/* The handlers for a site that has a question: they run it, and hand the calls that pass to the method. */
#pragma once

#include <probe.h>
#include <stddef.h>

/* The first is for a site with no return probe, and needs no call data. */
probe_handler filtered_hit, filtered_entry, filtered_return, filtered_left;

/* For a call whose end will not be seen. */
probe_handler filtered_lone_entry;

size_t filtered_call_data_size(size_t saved_count);
