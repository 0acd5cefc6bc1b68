/* The processes below others, as /proc shows them at this moment. */
#pragma once

#include "base/vec.h"

/* Appends them as pid_t, each after its parent. Leaves out the roots, those that have exited, and `probe` with its own.
 */
void list_descendants(const struct vec *roots, struct vec *descendants);
