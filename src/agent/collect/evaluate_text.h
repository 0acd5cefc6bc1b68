/* The steps that read strings. */
#pragma once

#include "language/question.h"

#define TOO_LONG_TO_TELL 2

/* `room` takes TEXT_BYTES_MAX bytes, and 16 more. Returns false if the string cannot be read, or with TOO_LONG_TO_TELL
 * in *fits. */
bool match_text(const struct text_pattern *pattern, uintptr_t address, uint64_t limit, bool ends_at_nul, char *room,
		uint64_t *fits);

/* Fills in a value, with its bytes after it. Returns false if they cannot be read. */
bool put_text(struct put_value *value, uintptr_t address, uint64_t limit, bool ends_at_nul);
