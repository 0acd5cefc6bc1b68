#include "language/operators.h"

#include "language/arithmetic.h"

#define SIGN_BIT (UINT64_C(1) << 63)

static bool is_float(const struct value *value)
{
	return value->type->kind == TYPE_FLOAT;
}

static bool is_address(const struct value *value)
{
	return value->type->kind == TYPE_POINTER || value->type->kind == TYPE_ARRAY ||
	       value->type->kind == TYPE_FUNCTION;
}

/* A narrower unsigned integer fits a signed one. */
static bool is_signed(const struct value *value)
{
	return !is_address(value) && (value->type->is_signed || value->type->size < sizeof(uint64_t) ||
				      is_float(value) || (value->bit_size && value->bit_size < 64));
}

static unsigned signs_of(const struct value *a, const struct value *b)
{
	return (is_signed(a) ? A_IS_SIGNED : 0) | (is_signed(b) ? B_IS_SIGNED : 0);
}

static unsigned pointers_flag(const struct value *a, const struct value *b)
{
	return is_address(a) && is_address(b) ? FOLLOWS_STACK : 0;
}

struct value integer_value(uint64_t number)
{
	return value_computed(type_named(number > INT64_MAX ? "u64" : "s64"), node_constant(number));
}

static const struct node *float_constant(double number)
{
	uint64_t bits;

	memcpy(&bits, &number, sizeof bits);
	return node_constant(bits);
}

struct value float_value(double number)
{
	return value_computed(type_named("f64"), float_constant(number));
}

static const struct node *is_within(const struct node *bits, uint64_t low, uint64_t end)
{
	return node_binary(OP_LESS, node_offset(bits, -(int64_t)low), node_constant(end - low), 0);
}

/* A register that holds an int has zeros in its upper half. */
static const struct node *untyped_as_int(const struct node *bits)
{
	return node_select(node_binary(OP_SHIFT_RIGHT, bits, node_constant(32), 0), bits, node_extend(bits, 32, true));
}

const struct node *integer_of(const struct value *value, enum moment moment)
{
	const struct node *bits = value_read(value, moment);

	if (is_float(value))
		return node_unary(OP_TO_INTEGER, bits);
	if (value->type->kind != TYPE_UNTYPED)
		return bits;
	return node_select(is_within(bits, UINT64_C(1) << 31, UNTYPED_NEGATIVE_FIRST),
			   node_leaf(OP_AMBIGUOUS, 0, 0, MOMENT_ANY), untyped_as_int(bits));
}

/* Where only the low half matters, or either reading will do. */
static const struct node *bits_of(const struct value *value, enum moment moment)
{
	return value->type->kind == TYPE_UNTYPED ? untyped_as_int(value_read(value, moment))
						 : integer_of(value, moment);
}

static const struct node *float_of(const struct value *value, enum moment moment)
{
	const struct node *number = is_float(value) ? value_read(value, moment) : integer_of(value, moment);

	if (is_float(value))
		return number;
	if (node_is_constant(number))
		return float_constant(is_signed(value) ? (double)(int64_t)number->value : (double)number->value);
	return node_make((struct node){OP_TO_FLOAT, .flags = is_signed(value) ? A_IS_SIGNED : 0, .a = number});
}

const struct node *null_as_false(const struct node *truth)
{
	return node_binary(OP_OR_ELSE, truth, node_constant(0), 0);
}

const struct node *logical_not(const struct node *truth)
{
	return node_binary(OP_EQUAL, truth, node_constant(0), 0);
}

const struct node *truth_of(const struct value *value, enum moment moment)
{
	const struct node *number = value_read(value, moment), *zero = node_constant(0);

	if (value->type == &bool_type)
		return value->location.pieces[0].node;
	if (is_float(value))
		return null_as_false(logical_not(node_binary(OP_FLOAT_EQUAL, number, zero, 0)));
	return null_as_false(node_binary(OP_LESS, zero, number, 0));
}

/* So that an f32 equals the number that `trace` prints for it. */
static const struct node *float_beside(const struct value *value, const struct value *other, enum moment moment)
{
	const struct node *number = float_of(value, moment);
	double constant;

	if (!node_is_constant(number) || !is_float(other) || other->type->size != sizeof(float))
		return number;
	memcpy(&constant, &number->value, sizeof constant);
	return float_constant((float)constant);
}

static const struct node *compare_floats(enum infix infix, const struct value *a, const struct value *b,
					 enum moment moment)
{
	enum operation operation = infix == EQUAL ? OP_FLOAT_EQUAL : infix == LESS ? OP_FLOAT_LESS : OP_FLOAT_AT_MOST;

	return node_binary(operation, float_beside(a, b, moment), float_beside(b, a, moment), 0);
}

/* So that mmap's result equals -1, as it does where no type is known. */
static struct value signed_beside(const struct value *value, const struct value *other, enum moment moment)
{
	const struct node *number = value_read(other, moment);

	if (!value->has_loose_sign || value->type->is_signed || !node_is_constant(number) ||
	    !is_negative(number->value, is_signed(other)))
		return *value;
	return value_computed(type_named("s64"), node_extend(value_read(value, moment), 8 * value->type->size, true));
}

static const struct node *compare_integers(enum infix infix, struct value a, struct value b, enum moment moment)
{
	bool has_untyped = a.type->kind == TYPE_UNTYPED || b.type->kind == TYPE_UNTYPED;
	unsigned signs = signs_of(&a, &b), pointers = pointers_flag(&a, &b);

	if (infix == EQUAL && has_untyped)
		return node_binary(OP_OR, node_binary(OP_EQUAL, bits_of(&a, moment), bits_of(&b, moment), signs),
				   node_binary(OP_EQUAL, value_read(&a, moment), value_read(&b, moment), signs), 0);
	if (infix == AT_MOST)
		return logical_not(node_binary(OP_LESS, integer_of(&b, moment), integer_of(&a, moment),
					       signs_of(&b, &a) | pointers));
	return node_binary(infix == EQUAL ? OP_EQUAL : OP_LESS, integer_of(&a, moment), integer_of(&b, moment),
			   signs | pointers);
}

static const struct node *compare(enum infix infix, const struct value *left, const struct value *right,
				  enum moment moment)
{
	bool is_swapped = infix == MORE || infix == AT_LEAST;
	const struct value *a = is_swapped ? right : left, *b = is_swapped ? left : right;
	enum infix plain = infix == MORE ? LESS : infix == AT_LEAST ? AT_MOST : infix == UNEQUAL ? EQUAL : infix;
	const struct node *holds = is_float(a) || is_float(b) ? compare_floats(plain, a, b, moment)
							      : compare_integers(plain, signed_beside(a, b, moment),
										 signed_beside(b, a, moment), moment);

	return infix == UNEQUAL ? logical_not(null_as_false(holds)) : null_as_false(holds);
}

static uint64_t stride_of(const struct value *pointer)
{
	return pointer->type->target ? MAX(type_complete(pointer->type->target)->size, 1) : 1;
}

/* An array becomes a pointer to its first element. */
static const struct type *pointer_type(const struct value *address)
{
	return address->type->kind == TYPE_POINTER ? address->type : type_pointer_to(address->type->target);
}

static struct value add_to_address(enum operation operation, const struct value *address, const struct value *count,
				   enum moment moment)
{
	const struct node *stride = node_constant(stride_of(address)), *start = value_read(address, moment);

	if (is_address(count))
		return value_computed(
			type_named("s64"),
			node_binary(OP_DIVIDE, node_binary(operation, start, value_read(count, moment), FOLLOWS_STACK),
				    stride, A_IS_SIGNED));
	return value_computed(
		pointer_type(address),
		node_binary(operation, start, node_binary(OP_MULTIPLY, integer_of(count, moment), stride, 0), 0));
}

static struct value calculate_integers(enum infix infix, const struct value *a, const struct value *b,
				       enum moment moment)
{
	static const uint8_t operations[OPERATORS] = {
		[BIT_OR] = OP_OR,
		[BIT_XOR] = OP_XOR,
		[BIT_AND] = OP_AND,
		[SHIFT_LEFT] = OP_SHIFT_LEFT,
		[SHIFT_RIGHT] = OP_SHIFT_RIGHT,
		[PLUS] = OP_ADD,
		[MINUS] = OP_SUBTRACT,
		[TIMES] = OP_MULTIPLY,
		[DIVIDED] = OP_DIVIDE,
		[MODULO] = OP_REMAINDER,
	};
	const struct node *(*read)(const struct value *, enum moment) = infix == BIT_AND ? bits_of : integer_of;
	bool keeps_sign = infix == SHIFT_LEFT || infix == SHIFT_RIGHT || infix == DIVIDED || infix == MODULO;

	if (is_address(a) && (infix == MINUS || (infix == PLUS && !is_address(b))))
		return add_to_address(operations[infix], a, b, moment);
	if (infix == PLUS && is_address(b) && !is_address(a))
		return add_to_address(OP_ADD, b, a, moment);
	return value_computed(type_named(is_signed(a) && (keeps_sign || is_signed(b)) ? "s64" : "u64"),
			      node_binary(operations[infix], read(a, moment), read(b, moment), signs_of(a, b)));
}

struct value apply_operator(enum infix infix, const struct value *a, const struct value *b, enum moment moment)
{
	if (infix == LOGICAL_OR)
		return value_computed(&bool_type,
				      node_select(truth_of(a, moment), node_constant(1), truth_of(b, moment)));
	if (infix == LOGICAL_AND)
		return value_computed(&bool_type,
				      node_select(truth_of(a, moment), truth_of(b, moment), node_constant(0)));
	if (infix <= MORE)
		return value_computed(&bool_type, compare(infix, a, b, moment));
	if (a->type == &missing_type || b->type == &missing_type)
		return value_missing();
	if ((is_float(a) || is_float(b)) && infix >= PLUS && infix <= DIVIDED)
		return value_computed(type_named("f64"), node_binary(OP_FLOAT_ADD + infix - PLUS, float_of(a, moment),
								     float_of(b, moment), 0));
	return calculate_integers(infix, a, b, moment);
}

struct value negate(const struct value *value, enum moment moment)
{
	if (is_float(value))
		return value_computed(type_named("f64"),
				      node_binary(OP_XOR, value_read(value, moment), node_constant(SIGN_BIT), 0));
	return value_computed(type_named("s64"),
			      node_binary(OP_SUBTRACT, node_constant(0), integer_of(value, moment), 0));
}

struct value complement(const struct value *value, enum moment moment)
{
	return value_computed(type_named(is_signed(value) ? "s64" : "u64"),
			      node_binary(OP_XOR, integer_of(value, moment), node_constant(UINT64_MAX), 0));
}

/* What has no type only gets one, so no more of it is read than that takes. */
struct value cast(const struct value *value, const struct type *type, enum moment moment)
{
	struct value retyped = *value;

	retyped.type = type;
	retyped.has_loose_sign = false;
	if (value->type->kind == TYPE_UNTYPED && (type->kind != TYPE_FLOAT || value->location.pieces[0].in_memory))
		return retyped;
	if (type->kind != TYPE_FLOAT)
		return value_computed(type, integer_of(value, moment));
	return value_computed(type, type->size == sizeof(float) ? node_unary(OP_NARROW_FLOAT, float_of(value, moment))
								: float_of(value, moment));
}
