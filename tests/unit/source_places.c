/*
 * Holds the places that a scope gives for parameters and results against what the functions really get and return.
 * It needs no second process, so it also runs under qemu-user.
 */
#include "base/util.h"
#include "core/modules/find_functions.h"
#include "core/resolve/match.h"
#include "source/prototype.h"
#include "source/source_scope.h"
#include "support.h"

#define BYTES_MAX 1024
#define CALLED static __attribute__((noinline))
#define SEE(value) (memcpy(truth + truth_size, &(value), sizeof(value)), truth_size += sizeof(value))

/* The call goes through a pointer, so that the function is not specialised. */
#define CHECK(function, ...)                                                   \
	do {                                                                   \
		__typeof__(function) *volatile pointer = function;             \
		struct probe *probe = watch(#function, (uintptr_t)(function)); \
		__auto_type result = pointer(__VA_ARGS__);                     \
		SEE(result);                                                   \
		compare(probe);                                                \
	} while (0)

/* None has padding. */
typedef struct {
	float a, b, c;
} floats3;
typedef struct {
	float all[7];
} floats7;
typedef struct {
	double a;
	struct {
		double b, c, d;
	} inner;
} doubles4;
typedef struct {
	double real;
	int a, b;
} mixed;
typedef struct {
	int whole;
	float a, b;
} mixed3;
typedef struct {
	long a, b;
} words;
typedef struct {
	long all[5];
} large;
typedef struct {
	char all[3];
} odd;
typedef struct {
	__int128 whole;
} aligned;
typedef struct __attribute__((packed)) {
	char tag;
	int value;
} packed;
typedef union {
	float real;
	int whole;
} either;
typedef int lanes __attribute__((vector_size(16)));

static uint8_t truth[BYTES_MAX], found[BYTES_MAX];
static size_t truth_size, found_size;
static const struct scope *scope;
static uint64_t kept_from_entry;
static bool met_null;

static uint64_t narrowed(uint64_t bits)
{
	double wide;
	float narrow;

	memcpy(&wide, &bits, sizeof wide);
	narrow = (float)wide;
	memcpy(&bits, &narrow, sizeof narrow);
	return bits;
}

/* NOLINTNEXTLINE(misc-no-recursion): a place is a few nodes deep */
static uint64_t evaluate(const struct node *node, struct probe_hit *hit, enum moment now)
{
	uint64_t a, b, result = 0;
	uint8_t bytes[16];

	if (now == MOMENT_RETURN && node->moment == MOMENT_ENTRY)
		return kept_from_entry;
	a = node->a ? evaluate(node->a, hit, now) : 0;
	b = node->b ? evaluate(node->b, hit, now) : 0;
	switch (node->operation) {
	case OP_CONSTANT:
		return node->value;
	case OP_ARGUMENT:
		return probe_arg(hit, node->value);
	case OP_STACK_ARGUMENTS:
		return (uintptr_t)hit->stack_args;
	case OP_RESULT:
		return probe_retval(hit);
	case OP_REGISTER:
		met_null |= probe_get_register(hit, (int)node->value, bytes, node->size + sizeof result) < 0;
		memcpy(&result, bytes + node->size, sizeof result);
		return result;
	case OP_LOAD:
		memcpy(&result, (const void *)(a + node->value), node->size);
		return result;
	case OP_NARROW_FLOAT:
		return narrowed(a);
	case OP_ADD:
		return a + b;
	case OP_OR:
		return a | b;
	default:
		met_null = true;
		return 0;
	}
}

static void read_variable(const struct variable *variable, struct probe_hit *hit, enum moment now)
{
	uint64_t left = variable->type->size;

	for (size_t i = 0; i < variable->location.count && left; i++) {
		const struct piece *piece = &variable->location.pieces[i];
		uint64_t value = evaluate(piece->node, hit, now), size = MIN(left, piece->size);

		memcpy(found + found_size, piece->in_memory && value ? (const void *)value : &value, size);
		found_size += size;
		left -= size;
	}
}

static void at_entry(struct probe_hit *hit, void *data)
{
	const struct node *address = scope->result->location.pieces[0].node;

	for (size_t i = 0; i < scope->parameter_count; i++)
		if (!starts_with(scope->parameters[i].name, "unseen"))
			read_variable(&scope->parameters[i], hit, MOMENT_ENTRY);
	if (address && address->a && address->a->moment == MOMENT_ENTRY)
		kept_from_entry = evaluate(address->a, hit, MOMENT_ENTRY);
}

static void at_return(struct probe_hit *hit, void *data)
{
	read_variable(scope->result, hit, MOMENT_RETURN);
}

static struct probe *watch(const char *name, uintptr_t address)
{
	struct module *module;
	struct probe *probe;

	assert_int_equal(probe_attach(name,
				      &(struct probe_opts)PROBE_OPTS(.on_entry = at_entry, .on_return = at_return),
				      &probe),
			 0);
	module = module_at(address);
	assert_int_equal(functions_load(module), 0);
	scope = source_scope(module, match_function(module, function_at(module, address)).address, ROLE_ENTRY, 0);
	assert_true(scope && scope->result);
	truth_size = found_size = met_null = 0;
	return probe;
}

static void compare(struct probe *probe)
{
	assert_int_equal(probe_detach(probe), 0);
	nodes_forget();
	assert_false(met_null);
	assert_int_equal(found_size, truth_size);
	assert_memory_equal(found, truth, truth_size);
}

CALLED short takes_integers(char a, short b, int c, long d, double e, int f, int g, int h, char i, short j, int k)
{
	SEE(a), SEE(b), SEE(c), SEE(d), SEE(e), SEE(f), SEE(g), SEE(h), SEE(i), SEE(j), SEE(k);
	return -7;
}

CALLED float takes_floats(float a, doubles4 b, doubles4 c, floats3 d, double e, float f, float g, double h, int i)
{
	SEE(a), SEE(b), SEE(c), SEE(d), SEE(e), SEE(f), SEE(g), SEE(h), SEE(i);
	return 2.5F;
}

CALLED floats7 runs_out_within_a_struct(floats7 a, float b, floats7 c, int d, float e)
{
	SEE(a), SEE(b), SEE(c), SEE(d), SEE(e);
	return c;
}

CALLED mixed takes_small_structs(mixed a, mixed3 b, odd c, either d, packed e, floats3 f, int g)
{
	SEE(a), SEE(b), SEE(c), SEE(d), SEE(e), SEE(f), SEE(g);
	return a;
}

CALLED words takes_the_last_register(int a, words b, words c, words d, words e, long f, large g, int h)
{
	SEE(a), SEE(b), SEE(c), SEE(d), SEE(e), SEE(f), SEE(g), SEE(h);
	return c;
}

CALLED large returns_in_memory(int a, large b, large c, int d)
{
	SEE(a), SEE(b), SEE(c), SEE(d);
	return c;
}

CALLED floats3 takes_wide_values(int a, aligned b, lanes c, long double unseen, _Complex float d, _Complex double e,
				 int f, double g)
{
	SEE(a), SEE(b), SEE(c), SEE(d), SEE(e), SEE(f), SEE(g);
	return (floats3){1, 2, (float)unseen};
}

TEST(scalars_are_found_in_registers_and_on_the_stack)
{
	CHECK(takes_integers, 1, -2, 3, -4, 5.5, 6, 7, 8, 9, -10, 11);
}

TEST(floats_are_found_when_their_registers_run_out)
{
	CHECK(takes_floats, 1, (doubles4){2, {3, 4, 5}}, (doubles4){6, {7, 8, 9}}, (floats3){10, 11, 12}, 13, 14, 15,
	      16, 17);
	CHECK(runs_out_within_a_struct, (floats7){{1, 2, 3, 4, 5, 6, 7}}, 8, (floats7){{9, 10, 11, 12, 13, 14, 15}}, 16,
	      17);
}

TEST(structs_are_found_by_value)
{
	CHECK(takes_small_structs, (mixed){1, 2, 3}, (mixed3){4, 5, 6}, (odd){{7, 8, 9}}, (either){10},
	      (packed){11, 12}, (floats3){13, 14, 15}, 16);
	CHECK(takes_the_last_register, 1, (words){2, 3}, (words){4, 5}, (words){6, 7}, (words){8, 9}, 10,
	      (large){{11, 12, 13, 14, 15}}, 16);
}

TEST(a_result_is_found_in_memory)
{
	CHECK(returns_in_memory, 1, (large){{2, 3, 4, 5, 6}}, (large){{7, 8, 9, 10, 11}}, 12);
}

TEST(wide_values_do_not_hide_later_ones)
{
	CHECK(takes_wide_values, 1, (aligned){(__int128)2 << 64 | 3}, (lanes){4, 5, 6, 7}, 8,
	      __builtin_complex(9.0F, 10.0F), __builtin_complex(11.0, 12.0), 13, 14);
}

enum { KNOTTY_LINE = __LINE__ + 1 };
CALLED int (*has_a_knotty_type(const char *const *names, struct probe *(*make)(int, ...), int grid[][3], ...))(char)
{
	return NULL;
}

TEST(a_prototype_reads_as_in_the_source)
{
	uintptr_t address = (uintptr_t)has_a_knotty_type;
	struct function_description description;

	watch("has_a_knotty_type", address);
	describe_function(module_at(address), address, 0, &description);
	assert_string_equal(file_name(description.file), "source_places.c");
	assert_int_equal(description.line, KNOTTY_LINE);
	assert_string_equal(description.prototype,
			    "int (*has_a_knotty_type(const char *const *names, struct probe *(*make)(int, ...), "
			    "int (*grid)[3], ...))(char)");
}
