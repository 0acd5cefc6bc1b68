/* One site's question in the making. */
#pragma once

#include "compile/columns.h"
#include "compile/expression.h"
#include "query/options.h"

struct compilation {
	const struct options *options;
	struct reader reader;
	struct emitter emitter;
	struct column_list list;
};

/* Equal names share one copy, so that equal questions can be told. */
const char *lasting_name(const char *text, size_t length);

/* Reads a text that is one expression. */
bool read_whole(struct compilation *compilation, const char *text, struct value *value);

/* Reads a list of expressions, and calls `add` for each that is not a column yet. Its name is as it was typed. */
typedef bool value_adder(struct compilation *compilation, const char *name, const char *at, struct value value);
bool read_list(struct compilation *compilation, const char *text, value_adder *add);
