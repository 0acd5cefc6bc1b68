/* --exclude, which goes by the name that a function is shown under. */
#pragma once

#include <probe.h>

#include "query/options.h"

/* By one target, and by any that the options have. */
bool target_excludes(const struct target *target, const struct probe_site *site);
bool is_excluded(const struct options *options, const struct probe_site *site);
