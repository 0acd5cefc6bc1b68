/* Finds code that works only at its own address, because the kernel or libc asks whether a thread's pc lies in it. */
#pragma once

#include "core/modules/module.h"

/* How many of `size` bytes from `address` on may run from a copy. If not all, says why. The module may be NULL. */
size_t movable_bytes(struct module *module, uintptr_t address, size_t size, const char **why);
