/*
 * Watches the instructions that make system calls. With the usual libc these are the program's own, and libc_hooks.h
 * watches libc's functions. With any other they are libc's too, which needs none of its names.
 */
#pragma once

#include <stdbool.h>

/*
 * Takes in the modules that have come since the last time. Within a transaction; with the usual libc, after another
 * question to `probe`. Gives -ENOENT if all that is lost is following exec().
 */
int own_system_calls_watch(void);

bool own_system_calls_are_watched(void);
void own_system_calls_stop(void);

/* Called in a hit, as a static glibc whose loader is not known yet maps a library's code. */
extern void (*on_hidden_library)(void);
