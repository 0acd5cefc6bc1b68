/* sigaction() with no libc. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* As the system call takes it. */
struct kernel_action {
	void (*handler)(int);
	uint64_t flags;
	void (*restorer)(void);
	uint64_t mask;
};

struct sigaction action_from_kernel(const struct kernel_action *action);
struct kernel_action action_for_kernel(const struct sigaction *action);

/* glibc and musl keep these for cancellation, timers and the like, and run none of the program's code in them. */
static inline bool is_libc_signal(int signal)
{
	return signal == 32 || signal == 33;
}

/* Returns 0 or -1, and leaves errno alone. It refuses libc's own signals. */
int raw_sigaction(int signal, const struct sigaction *action, struct sigaction *old);
