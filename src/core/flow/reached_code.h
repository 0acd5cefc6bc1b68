/* Finds how far unknown code goes, by following its branches. */
#pragma once

#include "core/flow/unknown_code.h"

struct reached_code {
	struct code_view code; /* from the address on, as far as it has only what the flow reaches, and filler */
	bool is_whole;	       /* all that it goes on to is led to by a direct jump */
};

/* It ends at the next known function at the latest, and from unknown code also at the next that is seen to start. */
struct reached_code code_reached_from(struct module *module, uintptr_t address);

/* How many of the bytes that follow such code are filler that never runs. Its last instruction must not go on. */
size_t filler_after_code(const struct module *module, struct code_view code);

/* Whether the unknown code at this address, or more that it jumps to, reads its caller. */
bool unknown_code_reads_caller(struct module *module, uintptr_t address);

/* Whether a function with no unwind table jumps to such code. */
bool jumps_to_unknown_reader(struct module *module, const struct function *function);
