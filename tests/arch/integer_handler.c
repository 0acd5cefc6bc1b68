/* A handler that is compiled with arch_integer_only_args, and does all that such a handler may. */
#include <probe.h>
#include <sys/syscall.h>

#include "agent_calls.h"
#include "sys.h"

#define STACK_WORDS 64

/* NOLINTNEXTLINE(misc-no-recursion): it is three calls deep */
__attribute__((noinline)) static long ask_from_depth(int depth)
{
	volatile long words[STACK_WORDS];

	for (int i = 0; i < STACK_WORDS; i++)
		words[i] = -1;
	words[depth] = depth ? ask_from_depth(depth - 1) : arch_syscall(SYS_getpid, 0, 0, 0, 0, 0, 0);
	return words[depth];
}

void integer_handler(struct probe_hit *hit, void *data)
{
	(void)hit;
	*(long *)data += ask_from_depth(2);
	wreck_integers();
}
