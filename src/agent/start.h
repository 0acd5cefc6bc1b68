#pragma once

#include "agent/runtime/initial_stack.h"
#include "session/runtime.h"

/* Joins and arms the sessions that the environment names. `described` is NULL unless the program is static. */
void start_agent(struct initial_stack stack, const struct runtime *described);
