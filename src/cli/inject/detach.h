/* Takes a session out of running processes. */
#pragma once

#include <stdbool.h>

/* Goes to every process that has one of its channels. Returns false, with a complaint, if one could not be reached. */
bool detach_everywhere(void);

/*
 * Starts a process that does so if we die before guardian_dismiss(). It is a fork, so it has to come before the first
 * thread and channel.
 */
bool guardian_start(void);
void guardian_dismiss(void);
