/* Decides what `trace` shows of each value, and has the question put that into its events. */
#pragma once

#include "language/column.h"
#include "language/emit.h"
#include "language/value.h"

struct column_list {
	struct emitter *emitter;
	bool follows_pointers; /* to the fields of a struct, which only text shows */
	size_t count;
	struct column *columns; /* COLUMNS_MAX of them */
};

/* `column` has the name and the flags, and gets the rest here. */
void columns_add(struct column_list *list, struct column column, struct value value);

/* Puts a number or a text, or a function's name if it has one, no earlier than `moment`. Returns when that is. */
enum moment put_single(struct emitter *emitter, size_t column, struct value value, enum moment moment);
