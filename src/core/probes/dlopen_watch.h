/* Notices the libraries that are loaded later, for pending probes. */
#pragma once

/* Calls `loaded` in each dlopen(), once the new modules are relocated and before their constructors run. */
int dlopen_watch_start(void (*loaded)(void));

/* The same where the loader tells only debuggers, at `target`, which must last. glibc does so before it relocates. */
int dlopen_watch_start_as_debugger(const char *target, void (*loaded)(void));

/* All do nothing the second time. */
void dlopen_watch_stop(void);
