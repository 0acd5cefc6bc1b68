/* Hands out the sets of counters that a thread has room for. */
#pragma once

#include "core/hit/hook.h"

/* A probe with thread_counters has its set until it is freed. */
int counter_set_take(struct probe *probe);
void counter_set_release(const struct probe *probe);
