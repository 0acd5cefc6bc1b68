/* What can be named at one site, and where it lies. Like nodes, a scope lasts until nodes_forget(). */
#pragma once

#include "base/vec.h"
#include "language/node.h"
#include "language/type.h"

#define PIECES_MAX 24

/* An object's bytes, from its first. With no pieces, the compiler has dropped it. */
struct location {
	size_t count;
	struct piece {
		uint64_t size;
		bool in_memory; /* then the node gives an address, and otherwise at most 8 bytes, low ones first */
		const struct node *node;	/* node_null() for a part that was dropped */
		const struct location *pointee; /* for a pointer that was dropped, while what it points at was not */
	} pieces[PIECES_MAX];
};

struct variable {
	const char *name; /* NULL for a parameter that has none. It is never freed */
	const struct type *type;
	struct location location;
	bool is_global;

	/* For a pointer to bytes that are not a string: how many there are. */
	enum extent { EXTENT_UNKNOWN, EXTENT_CONSTANT, EXTENT_PARAMETER, EXTENT_RESULT } extent;
	uint32_t extent_value; /* the number, or the parameter's index */
	bool is_output;	       /* the call fills what it points at, so that is shown as at the return */
};

struct scope {
	size_t parameter_count;
	const struct variable *parameters;
	const struct variable *result; /* NULL if the site has no return */

	/*
	 * Finds any other name: a local, a member of `this`, a global or an enumerator, which may be qualified with ::.
	 * It may be NULL, and so may the next.
	 */
	bool (*find)(const struct scope *scope, const char *name, struct variable *found);

	/* Appends those names as const char *: the locals and members, or with `everywhere` what else is near. */
	void (*list_names)(const struct scope *scope, bool everywhere, struct vec *names);
};

static inline struct location location_of_value(const struct node *node, size_t size)
{
	return (struct location){1, {{size, false, node}}};
}

static inline struct location location_in_memory(const struct node *address)
{
	return (struct location){1, {{UINT64_MAX, true, address}}};
}
