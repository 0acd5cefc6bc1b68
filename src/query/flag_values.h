/* Reads the value of one option, whichever word it was in. */
#pragma once

#include "query/options.h"

/* The value is NULL if none is given. `options` may keep pointing at it. */
bool apply_flag(struct options *options, enum flag flag, const char *value);

/* Parses a target, and appends its struct spec. */
bool add_spec(struct vec *specs, const char *text);
