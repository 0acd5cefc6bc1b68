/* What the kernel put on the first thread's stack: the count of arguments, they, the environment, and the auxv. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct initial_stack {
	char **environment;
	const uint64_t *auxv;
};

struct initial_stack initial_stack_of(int count, char **arguments);

/* For a caller that was handed none of it. It looks up the stack, so it has to be near the top of the first thread's.
 */
bool initial_stack_find(struct initial_stack *stack);
