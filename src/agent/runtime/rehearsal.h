/*
 * A static glibc's IFUNC resolvers work only once it has relocated itself and looked at the processor, and the agent
 * starts before that. So a child goes through libc's start, as far as that makes no system call with an effect, and
 * runs the resolvers there.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The program's stack pointer for as long as it has not been entered, and otherwise NULL. */
extern const uint64_t *unstarted_stack;

/* Replaces each resolver's address by what it chooses. Returns 0 or a negative errno. */
int resolvers_run(uintptr_t *addresses, size_t count);
