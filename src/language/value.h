/* A typed value of an expression: the ways into its parts, and how it is read. */
#pragma once

#include "language/scope.h"

struct value {
	const struct type *type;
	struct location location;
	uint64_t bit_offset;	   /* into the location */
	uint8_t bit_size;	   /* of a bit field, or 0 */
	bool is_callers;	   /* an argument or a local, whose place is gone at the return */
	bool is_after;		   /* it came out of after(), so its memory is read at the return */
	bool has_loose_sign;	   /* argN or retval, which a filter may take for signed whatever its type is */
	const struct node *length; /* for a pointer to that many bytes, which count as text */
	const char *literal;	   /* for a string in quotes: where it starts in the expression */
};

/* Stands for what has no meaning at a site. Everything that is made of it is missing too. */
extern const struct type missing_type;
struct value value_missing(void);

struct value value_computed(const struct type *type, const struct node *bits);

/* A reference stands for what it refers to, and a wrapper for what it holds. In these, `moment` is when memory is read.
 */
struct value value_of_variable(const struct variable *variable, enum moment moment);
struct value value_member(const struct value *whole, const struct member *member, enum moment moment);

/*
 * For a pointer, an array or a list. An untyped value, or a pointer to void, leads to untyped words. What lies past a
 * list's end is null.
 */
struct value value_element(const struct value *base, const struct node *index, enum moment moment);

/* How many elements a list or an array has. NULL for any other value. */
const struct node *value_count(const struct value *value, enum moment moment);

/*
 * Looks in base classes and anonymous members too. A list or a string has a `size` and a `len`. An enum's members are
 * its variants, which are null but for the one that it holds.
 */
bool value_find_member(const struct value *whole, const char *name, enum moment moment, struct value *found);

/* Visits the named members in the same way, in order, until the visitor returns false. */
typedef bool member_visitor(const char *name, const struct value *member, void *context);
bool value_each_member(const struct value *whole, enum moment moment, member_visitor *visit, void *context);

static inline enum moment value_moment(const struct value *value, enum moment moment)
{
	return value->is_after ? MOMENT_RETURN : moment;
}

/* The struct that starts where the value does, such as a Go string at its pointer. What lies beyond may be null. */
struct value value_as_struct(const struct value *value, const struct type *type, enum moment moment);

/* Makes a pointer to a function that function's name. Returns whether it was one. */
bool value_name_function(struct value *value, enum moment moment);

bool value_is_scalar(const struct value *value);
bool value_is_dropped(const struct value *value);

/* A scalar's bits: an integer extended by its sign, a float as a double, or an array's address. */
const struct node *value_read(const struct value *value, enum moment moment);

/* The operands of OP_MATCH and OP_PUT_TEXT. */
struct text {
	const struct node *address, *limit;
	bool ends_at_nul;
};

/* Returns false if the value is no string. */
bool value_text(const struct value *value, enum moment moment, struct text *text);
