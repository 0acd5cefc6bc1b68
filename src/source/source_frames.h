/* Which lines of the source an address was compiled from: more than one, where a call was inlined. */
#pragma once

#include "core/modules/module.h"

/* Its strings last only during the visit. */
struct source_frame {
	const char *function, *file; /* "" if unknown */
	unsigned line;
	bool is_inlined;
};

typedef void source_frame_visitor(void *context, const struct source_frame *frame);

/* Visits the real function, and then the inlined ones from the outside in; or returns false if DWARF says nothing. */
bool source_frames_at(struct module *module, uintptr_t address, source_frame_visitor *visit, void *context);
