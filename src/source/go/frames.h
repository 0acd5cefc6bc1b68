/* The frames of the source that an address of Go code stands for, by Go's own table. */
#pragma once

#include "source/source_frames.h"

/* As source_frames_at(), but false only for other code. Wrappers are left out, as in Go's tracebacks. */
bool go_frames_at(const struct module *module, uintptr_t address, source_frame_visitor *visit, void *context);
