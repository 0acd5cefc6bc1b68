/* Decides whether a breakpoint can be set without killing the program. */
#pragma once

#include "core/modules/functions.h"

/* Set by traps/trap.c: whether SIGTRAP is ours now, and the last operation in which taking it over failed. */
extern bool traps_are_handled;
extern uint64_t traps_failed_in;

/* Set by the agent. Keeping SIGTRAP deliverable outside Go takes knowing each of libc's functions that can block it. */
extern bool traps_lack_libc;

/* Set by the library: whether a module may block SIGTRAP past libc. The agent is told so, and forbids traps itself. */
extern bool (*traps_may_be_blocked)(void);

/* Why a breakpoint in this function would not be safe now, or NULL. `is_forced` is whether one was asked for. */
const char *trap_refused(struct module *module, const struct function *function, bool at_entry, bool is_forced);
