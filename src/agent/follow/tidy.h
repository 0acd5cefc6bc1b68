/* Leaves as little as it can in a process that goes on. Code that a thread may still be in has to stay. */
#pragma once

#include "base/vec.h"

/* Gives back what only probes needed. Within an operation, once none is left. */
void tidy_up(void);

/* Gives the padding at these addresses, on which no thread can be any more, its file's bytes back. */
void tidy_hops(const struct vec *hops);
