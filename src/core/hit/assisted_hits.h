/* A hit at a site that has assists: a guard, an arrival or an exit. */
#pragma once

#include "core/hit/hook.h"
#include "core/hit/thread_block.h"

/* Does all of it, and unmarks the thread. A site may be a function's entry and its exit at once, and have ordinary
 * probes too. */
void enter_assisted(struct frame *frame, struct thread *thread, const struct site *site);

/* Ends a hit that may run no handler, at any site. A guard still does its work. */
void pass_blocked(struct frame *frame, const struct site *site);
