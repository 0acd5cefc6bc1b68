/* Reads the notes that describe USDT markers. They are untrusted. */
#pragma once

#include "core/hit/usdt_args.h"
#include "core/modules/module.h"
#include "core/process/error.h"

struct marker_note {
	uint64_t address, base, semaphore; /* at link time */
	const char *provider, *name, *arguments;
};

/* Takes the next marker off the front of a .note.stapsdt section. */
bool marker_next(struct bytes *notes, struct marker_note *note);

/* Where a link-time address of a note lies now. */
uintptr_t marker_address(const struct module *module, const struct marker_note *note, uint64_t address);

/* Finds the semaphore, and parses the arguments. The module's functions must be loaded. */
struct refusal marker_prepare(struct module *module, const struct marker_note *note, struct marker *marker);
