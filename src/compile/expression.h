/* Reads an expression, and gives it its meaning at one site as it goes. */
#pragma once

#include "base/util.h"
#include "compile/site.h"
#include "language/value.h"
#include "query/scanner.h"

/* A part that has no meaning at this site, and so is null there. It is an error if that holds for all of a target's
 * sites. */
struct objection {
	struct objection *next;
	const char *text, *at;
	const char *why; /* if it was asked for */
};

struct reader {
	struct scanner scanner;
	struct asked_site *site; /* NULL to check the grammar alone */
	bool explains;
	bool is_under; /* it may name the values of the target of --under */
	enum pair_part { NO_PAIR, PAIR_MATCH, PAIR_REST } pair_part; /* of a question with --until */
	struct objection *objections;				     /* the last comes first; they last like nodes */
	enum moment moment;					     /* MOMENT_RETURN inside after() */
	int depth, terms;
};

/* Where the first integer was read that C would take for another, octal one; or NULL. */
extern const char *false_octal;

/* Takes one expression off the scanner. Complains of bad grammar. */
bool read_expression(struct reader *reader, struct value *value);

/* Objects to a value that can be neither true nor false. */
const struct node *read_as_truth(struct reader *reader, const char *at, const struct value *value);

/* Objects to a value that is neither a number nor a text, and then returns a missing one. */
struct value check_single(struct reader *reader, const char *at, struct value value);

/* Returns a missing value. */
struct value object_at(struct reader *reader, const char *at, const char *format, ...) PRINTF_LIKE(3);
