/* Makes instructions do in a detour what they did in place. */
#pragma once

#include "emit.h"

/* Why this instruction cannot run anywhere else, or NULL. */
const char *relocate_refused(const struct insn *insn);

/* Emits the request's instructions and the way back to the program, through hit_after() if it asks. */
void relocate(struct code *code, const struct detour_request *request, struct detour_layout *layout);
