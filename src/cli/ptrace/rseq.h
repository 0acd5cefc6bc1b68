/*
 * The kernel aborts a restartable sequence when its thread goes back to user space after a stop. If the thread runs
 * other code first, the kernel finds it outside the sequence, and forgets.
 */
#pragma once

#include "cli/ptrace/address_space.h"
#include "cli/ptrace/tracee.h"

/* If the thread is in a critical section, has it go on at the section's abort handler. */
void abort_rseq_section(const struct address_space *space, struct tracee *tracee);
