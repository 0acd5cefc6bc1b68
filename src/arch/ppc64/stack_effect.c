#include "arch/stack_effect.h"

/* Every frame starts with a link to its caller's. */
bool arch_stack_effect(struct code_view code, struct stack_effect *effect)
{
	(void)code;
	(void)effect;
	return false;
}
