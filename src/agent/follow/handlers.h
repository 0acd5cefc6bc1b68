/* `probe load`: the one session that brings a library into the program, because its user asks for that. */
#pragma once

#include "agent/collect/collector.h"

/* Both call the program's loader, so they run outside any operation. The first returns NULL, or why it failed. */
const char *handlers_load(struct collector *collector);

/* Returns false, and leaves them loaded, while one of them is running: perhaps on this very thread. */
bool handlers_unload(struct collector *collector);

/* Within an operation: sends what probe_print() is given to this collector, once the library is loaded. */
void handlers_catch_output(struct collector *collector);

/*
 * The library cannot take out a patch that another session's lies on. The first tells whether an earlier unloading may
 * have left such, and the second has the library try again, on a thread that may call libc.
 */
bool handlers_left_patches(void);
void handlers_mend(void);
