/*
 * Computations as trees, before they become steps. Nodes are shared and never change. They last until nodes_forget(),
 * and one thread at a time may use them. If memory is out, a node is null.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "language/operations.h"

/* When a value is taken. One that is needed later is kept from the entry. */
enum moment { MOMENT_ANY, MOMENT_ENTRY, MOMENT_RETURN };

struct node {
	uint8_t operation, size, flags, moment;
	bool may_be_null;
	uint64_t value;
	const struct node *a, *b, *c;
};

/* Zeroed memory that lasts as long as the nodes do, or NULL. */
void *nodes_allocate(size_t size);
void nodes_forget(void);

/* Any node. It is taken no earlier than its operands, and is worked out at once if they are constants. */
const struct node *node_make(struct node node);

const struct node *node_null(void);
const struct node *node_constant(uint64_t value);

/* Something with no operands, such as OP_ARGUMENT. */
const struct node *node_leaf(enum operation operation, uint64_t value, size_t size, enum moment moment);

/* `size` is 1, 2, 4 or 8. */
const struct node *node_load(const struct node *address, size_t size, enum moment moment);
const struct node *node_extend(const struct node *a, unsigned bits, bool is_signed);
const struct node *node_unary(enum operation operation, const struct node *a);
const struct node *node_binary(enum operation operation, const struct node *a, const struct node *b, unsigned flags);
const struct node *node_offset(const struct node *a, int64_t offset);
const struct node *node_select(const struct node *condition, const struct node *then, const struct node *otherwise);

static inline bool node_is_constant(const struct node *node)
{
	return node->operation == OP_CONSTANT;
}
