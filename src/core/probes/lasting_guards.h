/*
 * Which guards outlast a probe of the library's: those that a tail call may reach from a call that is open with its
 * stub. Only its own thread could take that stub away safely. Both functions are for operations.
 */
#pragma once

#include "core/hit/hook.h"

/* For a probe that is off, and still patched. */
void guards_keep(struct probe *probe);

void guards_drop_if_unneeded(void);
