/* Whether a stopped thread is at a point where it can be borrowed, judged by its stack. */
#pragma once

#include "cli/ptrace/address_space.h"
#include "cli/ptrace/tracee.h"

enum safety { UNSAFE, LIKELY_SAFE, SAFE_IN_HANDLER, SAFE };

/* Reads what safety_of_point() is sure to need, so that no thread has to wait for that. */
void prepare_safe_points(struct address_space *space, bool calls_libc);

enum safety safety_of_point(struct address_space *space, const struct tracee *tracee, bool calls_libc);
