#include "language/node.h"

#include <probe.h>
#include <stdlib.h>

#include "language/arithmetic.h"

struct allocation {
	struct allocation *next;
	max_align_t bytes[];
};

static struct allocation *allocations;

void *nodes_allocate(size_t size)
{
	struct allocation *allocation = calloc(1, sizeof *allocation + size);

	if (!allocation)
		return NULL;
	allocation->next = allocations;
	allocations = allocation;
	return allocation->bytes;
}

void nodes_forget(void)
{
	for (struct allocation *allocation; (allocation = allocations); free(allocation))
		allocations = allocation->next;
}

const struct node *node_null(void)
{
	static const struct node null = {OP_NULL, .may_be_null = true};

	return &null;
}

static bool can_fail(const struct node *node)
{
	switch (node->operation) {
	case OP_DIVIDE:
	case OP_REMAINDER:
		return !node->b || !node_is_constant(node->b) || !node->b->value;
	case OP_UNDER:
		return node->size != UNDER_IS_OPEN;
	case OP_AMBIGUOUS:
	case OP_GO_TEXT:
	case OP_LOAD:
	case OP_MATCH:
	case OP_PUT_TEXT:
	case OP_CALLER:
	case OP_INNER_CALLER:
	case OP_THREAD_NAME:
	case OP_THREAD_DATA:
	case OP_FUNCTION_NAME:
	case OP_REGISTER:
	case OP_TO_INTEGER:
	case OP_FLOAT_DIVIDE:
		return true;
	default:
		return false;
	}
}

static const struct node *keep(struct node node)
{
	const struct node *const operands[] = {node.a, node.b, node.c};
	struct node *kept = nodes_allocate(sizeof *kept);

	node.may_be_null = can_fail(&node);
	for (size_t i = 0; i < COUNT_OF(operands) && operands[i]; i++) {
		node.moment = MAX(node.moment, operands[i]->moment);
		node.may_be_null |= operands[i]->may_be_null && (i || node.operation != OP_OR_ELSE);
	}
	return kept ? memcpy(kept, &node, sizeof node) : node_null();
}

const struct node *node_constant(uint64_t value)
{
	return keep((struct node){OP_CONSTANT, .value = value});
}

const struct node *node_make(struct node node)
{
	bool are_constant = node.a && node_is_constant(node.a) && (!node.b || node_is_constant(node.b));
	uint64_t result;

	if (!node.a)
		return keep(node);
	if (node.operation == OP_OR_ELSE)
		return node.a == node_null() ? node.b : node.a->may_be_null ? keep(node) : node.a;
	if (node.operation == OP_SELECT && node_is_constant(node.a))
		return node.a->value ? node.b : node.c;
	if (node.a == node_null() || (node.b == node_null() && node.operation != OP_SELECT))
		return node_null();
	if (are_constant && node.operation == OP_EXTEND)
		return node_constant(extend_bits(node.a->value, node.size, node.flags & A_IS_SIGNED));
	if (are_constant && node.b && node.operation >= OP_ADD && node.operation <= OP_LESS)
		return calculate(node.operation, node.a->value, node.b->value, node.flags, &result)
			       ? node_constant(result)
			       : node_null();
	return keep(node);
}

const struct node *node_leaf(enum operation operation, uint64_t value, size_t size, enum moment moment)
{
	if (operation == OP_ARGUMENT && value >= PROBE_REGISTER_ARGS)
		return node_load(node_offset(keep((struct node){OP_STACK_ARGUMENTS, .moment = moment}),
					     (int64_t)((value - PROBE_REGISTER_ARGS) * sizeof(uint64_t))),
				 sizeof(uint64_t), moment);
	return keep((struct node){operation, size, .moment = moment, .value = value});
}

static bool is_offset(const struct node *node)
{
	return node->operation == OP_ADD && node_is_constant(node->b);
}

const struct node *node_load(const struct node *address, size_t size, enum moment moment)
{
	struct node load = {OP_LOAD, size, .moment = MAX(moment, MOMENT_ENTRY), .a = address};

	if (is_offset(address)) {
		load.a = address->a;
		load.value = address->b->value;
	}
	return node_make(load);
}

static bool is_truth(const struct node *node)
{
	return node->operation == OP_EQUAL || node->operation == OP_LESS;
}

const struct node *node_extend(const struct node *a, unsigned bits, bool is_signed)
{
	if (bits >= 64 || (!is_signed && a->operation == OP_LOAD && bits == 8U * a->size) ||
	    (!is_signed && is_truth(a)))
		return a;
	return node_make((struct node){OP_EXTEND, bits, is_signed ? A_IS_SIGNED : 0, .a = a});
}

const struct node *node_unary(enum operation operation, const struct node *a)
{
	return node_make((struct node){operation, .a = a});
}

const struct node *node_binary(enum operation operation, const struct node *a, const struct node *b, unsigned flags)
{
	return node_make((struct node){operation, .flags = flags, .a = a, .b = b});
}

const struct node *node_offset(const struct node *a, int64_t offset)
{
	if (!offset)
		return a;
	if (is_offset(a))
		return node_binary(OP_ADD, a->a, node_constant(a->b->value + offset), 0);
	return node_binary(OP_ADD, a, node_constant(offset), 0);
}

const struct node *node_select(const struct node *condition, const struct node *then, const struct node *otherwise)
{
	return node_make((struct node){OP_SELECT, .a = condition, .b = then, .c = otherwise});
}
