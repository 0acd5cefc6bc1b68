/* How `trace` shows the values that a question puts into its events. */
#pragma once

#include "language/question.h"
#include "language/type.h"

#define COLUMNS_MAX 512

struct column {
	const char *name;
	const struct type *type;
	uint16_t member_count; /* the columns that follow are its fields or elements, or else what it points at */
	bool has_more_members;
	bool shows_bad_pointer; /* in JSON too, where otherwise it is null */
	bool is_result;
	bool is_dropped;  /* nothing says where its value is */
	uint16_t variant; /* for a field of an enum: 1 + the index of the variant that has it */
};

/* A number of 16 bytes. Its members are its halves. */
static inline bool column_is_wide(const struct column *column)
{
	const struct type *type = column->type;

	return type->kind == TYPE_OPAQUE && type->size == 16 &&
	       (type->passing == PASS_AS_INTEGER || type->passing == PASS_AS_LONG_DOUBLE);
}

/* A question as `probe` keeps it. */
struct compiled {
	const struct question *question;
	const struct column *columns;
	size_t column_count;
};
