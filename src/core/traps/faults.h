/* Shows a handler the program's own pc when an instruction faults in the detour that it was moved to. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

static inline bool is_fault_signal(int signal)
{
	return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE;
}

/* Before the handler. Returns the pc in the detour, or 0 if it has changed nothing. */
uintptr_t fault_show(siginfo_t *info, void *context);

/* After it. The program's pc may lie under the patch, so the thread goes on in the detour if it can. */
void fault_resume(void *context, uintptr_t in_detour);
