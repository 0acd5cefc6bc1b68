/* The names and types of a recording's values, so that they can be shown as `trace` would show them. */
#pragma once

#include "formats/recording/recorded_calls.h"
#include "formats/writer.h"
#include "language/column.h"

struct column_set {
	size_t count;
	struct column *columns;
	struct type *types;
	char *block; /* the names point into it */
};

struct column_sets {
	struct vec list;	/* of struct column_set */
	struct hash_map places; /* by number, plus 1 */
};

/* Writes the contents of a block of columns. */
void columns_write(struct out *out, uint32_t number, const struct compiled *compiled);

/* Reads them. Returns false if they are damaged. */
bool columns_read(struct column_sets *sets, const uint8_t *bytes, size_t size);
void columns_free(struct column_sets *sets);

/*
 * Unpacks a call's values into `room`, and gives each column's, or NULL. Returns the columns, or NULL if it has none.
 * A value that is damaged is missing.
 */
const struct column_set *columns_unpack(const struct column_sets *sets, const struct recorded_call *call,
					struct vec *room, const struct put_value *values[COLUMNS_MAX]);
