/*
 * Stands in for the functions of libc through which a program would come upon our code: those that give unwinders their
 * tables, backtrace(), and sigaction(). They make one probe, since each batch of patches takes time.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* For as long as a frame of ours may be on a stack, or traps exist. Does nothing the second time. */
int concealment_start(void);
void concealment_stop(void);

/*
 * Where libc's sigaction() is not to be replaced. The caller brings the program's calls to our_sigaction() in some
 * other way, and this sets actions. With NULL, signal handlers get no relays.
 */
void concealment_use_sigaction(int (*function)(int, const struct sigaction *, struct sigaction *));
bool concealment_holds_actions(void);
