#include "agent/runtime/initial_stack.h"

#include <elf.h>

#include "base/syscalls.h"
#include "base/util.h"

#define SEARCHED_BYTES (16 << 20) /* more than the pointers to all arguments and variables can take */
#define AUXV_TYPE_MAX 255

/* If the loader has taken variables out of the environment, it has left zeros. */
struct initial_stack initial_stack_of(int count, char **arguments)
{
	char **environment = arguments + count + 1, **end = environment;

	while (*end)
		end++;
	while (!*end)
		end++;
	return (struct initial_stack){environment, (const uint64_t *)end};
}

/* These three entries always come together. */
static bool describes_headers(const uint64_t *entry)
{
	return entry[0] == AT_PHDR && entry[2] == AT_PHENT && entry[3] == sizeof(Elf64_Phdr) && entry[4] == AT_PHNUM;
}

bool initial_stack_find(struct initial_stack *stack)
{
	const uint64_t *start = __builtin_frame_address(0), *at = start;
	char **variable;

	for (; !describes_headers(at); at++)
		if ((uintptr_t)at - (uintptr_t)start > SEARCHED_BYTES ||
		    ((uintptr_t)&at[5] % PAGE_MIN == 0 && !is_readable((uintptr_t)&at[5])))
			return false;
	while (at[-2] && at[-2] <= AUXV_TYPE_MAX)
		at -= 2;
	for (variable = (char **)at - 1; variable[-1];)
		variable--;
	*stack = (struct initial_stack){variable, at};
	return true;
}
