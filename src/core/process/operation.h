/*
 * The conditions under which the library changes anything.
 *
 * Locks are taken in this order, and a hit takes none:
 *   1. the loader's lock for dlopen() and dlclose(), which the program holds when dlopen() leads it here;
 *   2. the loader's lock for its list of modules, which the program holds if it calls from dl_iterate_phdr();
 *   3. the library's lock, in operation_run();
 *   4. malloc's locks;
 *   5. the lock on signal actions, in traps/signal_relays.c, which a program's sigaction() takes with no other held.
 * The gate that keeps operations and fork() apart comes before or after 2, since no operation waits there for another.
 * A wait for handlers in probe_detach() holds none of them, since a handler may need any.
 */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * Runs `work` with the library's lock held, with no module able to unload, and with this thread muted, not cancellable
 * and deaf to signals. Keeps errno.
 */
int operation_run(int (*work)(void *), void *context);

/* Whether this thread is inside operation_run(). */
bool operation_running(void);

/* The rest is for `work`. */

/* dl_iterate_phdr(), past whatever has replaced it. */
int iterate_loaded_objects(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context);

/* The signal mask that this thread gets back. */
uint64_t *operation_signal_mask(void);

/* Has this run in each child of fork(), before an operation can start there. There is room for one. */
void operation_on_fork(void (*in_child)(void));
