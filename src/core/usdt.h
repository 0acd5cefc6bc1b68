/* USDT markers: their notes, and their arguments at a hit. The notes are untrusted. */
#pragma once

#include "core/module.h"

#define MARKER_ARGS_MAX 12

struct marker_note {
	uint64_t address, base, semaphore; /* at link time */
	const char *provider, *name, *arguments;
};

struct marker {
	uint16_t *semaphore;
	size_t count;
	struct marker_argument {
		int64_t offset;
		int16_t base, index;
		uint8_t scale, shift, size;
		bool memory, is_signed;
	} arguments[MARKER_ARGS_MAX];
};

/* Takes the next marker off the front of a .note.stapsdt section. */
bool marker_next(struct bytes *notes, struct marker_note *note);

/* Where a link-time address of a note lies now. */
uintptr_t marker_address(const struct module *module, const struct marker_note *note, uint64_t address);

/* Returns NULL, or why the marker cannot be used. */
const char *marker_prepare(struct module *module, const struct marker_note *note, struct marker *marker);

/* In marker_hit.c. Runs the hit's handler, with the marker's arguments in place of the function's. */
probe_handler run_at_marker;

/* Where a register that arch_register() found really lies, during that. */
void *marker_register(const struct frame *frame, void *place);
