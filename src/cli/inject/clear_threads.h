/* Sees every thread of a process out of the agent's code, once no patch leads into it. */
#pragma once

#include "cli/inject/remains.h"

/*
 * Gives open calls their return addresses back where the agent cannot: in registers, and anywhere in a frame. Returns
 * whether no thread is in that code or will return to it, and with `searches_memory`, nothing else leads there either.
 */
bool clear_threads(pid_t pid, const struct remains *remains, bool searches_memory);
