/* Fetches a USDT marker's arguments at a hit. */
#pragma once

#include "arch/arch.h"

#define MARKER_ARGS_MAX 12

struct marker {
	uint16_t *semaphore;
	size_t count;
	struct marker_argument {
		int64_t offset;
		int16_t base, index;
		uint8_t scale, shift, size, index_form;
		bool memory, per_thread, is_signed, is_float;
		bool is_unreadable; /* it counts as 0 */
		bool lacks_symbol;  /* which is why */
		bool in_module;	    /* the offset holds an address in the module */
	} arguments[MARKER_ARGS_MAX];
};

/* Runs the hit's handler, with the marker's arguments in place of the function's. */
probe_handler run_at_marker;

/* Where a register that arch_register() found really lies, during that. */
void *marker_register(const struct frame *frame, void *place);
