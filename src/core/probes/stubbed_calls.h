/*
 * Tells the record of a call that is open with a stub from one whose call was left unseen, by what its stack holds.
 * Another thread may unmap that stack at any moment, so the kernel reads it, and nothing writes to it.
 */
#pragma once

#include "core/hit/hook.h"

/* The process's memory as a file, for the function below; or -1. */
int stacks_open(void);

/* Whether the site's call at `sp` may still return to a stub. True if nothing tells. Within an operation. */
bool call_may_have_stub(int stacks, const struct site *site, uintptr_t sp, bool is_own_thread);
