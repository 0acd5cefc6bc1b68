/* gcc lets callers rely on all that a function leaves alone, and a replacement must not spoil that. */
#include <errno.h>
#include <math.h>
#include <sys/auxv.h>

#include "support.h"

/* Unlike TARGET, this lets the compiler look inside. */
#ifdef __clang__
#define SEEN TARGET
#else
#define SEEN __attribute__((noinline, noclone, used))
#endif

static long calls, replaced;

/* Uses many registers, and needs an aligned stack. */
TARGET void be_rude(void)
{
	char text[64];

	replaced++;
	snprintf(text, sizeof text, "%f %f %ld %s", 1.5, (double)replaced, calls, "text");
}

static void replace(const char *name, void *replacement, void *original)
{
	struct probe *probe;

	assert_int_equal(probe_replace(name, replacement, original, &probe), 0);
}

SEEN long scale(long x)
{
	calls++;
	return x * 3;
}

TARGET double mix(long a, long b, long c, long d, double x, double y)
{
	return (double)(scale(a) + b * c + d) + x * y;
}

static long (*real_scale)(long);

static long rude_scale(long x)
{
	be_rude();
	return real_scale(x) + 1000;
}

TEST(a_callers_registers_are_kept_and_the_result_is_not)
{
	replace("scale", rude_scale, &real_scale);
	assert_true(mix(1, 2, 3, 4, 0.5, 8) == 1017);
	assert_int_equal(replaced, 1);
}

SEEN void bump(long *counter)
{
	++*counter;
}

TARGET double bump_twice(long *counter, double x)
{
	bump(counter);
	bump(counter);
	return x + (double)*counter;
}

static void rude_bump(long *counter)
{
	*counter += 10;
	be_rude();
}

TEST(result_registers_are_kept_for_a_function_with_no_result)
{
	long counter = 0;

	replace("bump", rude_bump, NULL);
	assert_true(bump_twice(&counter, 0.5) == 20.5);
}

SEEN double noted(double x)
{
	calls++;
	return x;
}

TARGET double twice_noted(double x)
{
	return noted(x) * 2;
}

static double rude_noted(double x)
{
	be_rude();
	return x + 1;
}

TEST(a_function_that_returns_its_argument_can_be_given_another_result)
{
	replace("noted", rude_noted, NULL);
	assert_true(twice_noted(3) == 8);
}

static double (*real_noted)(double);
static volatile double last_seen;

static double doubles_the_argument(double x)
{
	return real_noted(x * 2);
}

static double asks_libm(double x)
{
	return pow(x, x);
}

static double remembers(double x)
{
	return last_seen = x + 2;
}

TARGET double half_of(double x)
{
	return x / 2;
}

static double asks_a_helper(double x)
{
	return half_of(x);
}

static double branches(double x)
{
	char text[32];

	snprintf(text, sizeof text, "%f", x);
	if (text[0] == '3')
		return 7;
	return calls ? strtod(text, NULL) : 1;
}

TEST(a_returned_argument_gives_way_however_the_replacement_makes_its_result)
{
	static const struct {
		double (*replacement)(double), result;
	} cases[] = {{doubles_the_argument, 6}, {asks_libm, 27}, {remembers, 5}, {asks_a_helper, 1.5}, {branches, 7}};

	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		struct probe *probe;

		assert_int_equal(probe_replace("noted", cases[i].replacement, (void **)&real_noted, &probe), 0);
		assert_float_equal(twice_noted(3), cases[i].result * 2, 0);
		detach(probe);
	}
}

SEEN long logged(long n)
{
	calls += n;
	return n;
}

TARGET long twice_logged(long n)
{
	return logged(n) * 2;
}

static long next_or_zero(long n)
{
	if (n > 100)
		be_rude();
	return n % 2 ? n + 1 : 0;
}

static long through_volatile(long n)
{
	volatile long result = calls = n + 2;

	return result;
}

TEST(a_returned_integer_argument_gives_way_too)
{
	struct probe *probe;

	assert_int_equal(probe_replace("logged", next_or_zero, NULL, &probe), 0);
	assert_int_equal(twice_logged(3), 8);
	detach(probe);
	replace("logged", through_volatile, NULL);
	assert_int_equal(twice_logged(3), 10);
}

SEEN void store(double x)
{
	last_seen = x;
}

TARGET double store_and_square(double x)
{
	store(x);
	return x * x;
}

static void stores_more(double x)
{
	last_seen = x + 1;
}

static void prints(double x)
{
	static char text[32];

	snprintf(text, sizeof text, "%f", x + 1);
}

TEST(an_argument_of_a_function_with_no_result_is_kept)
{
	void (*const replacements[])(double) = {stores_more, prints};

	for (size_t i = 0; i < sizeof replacements / sizeof *replacements; i++) {
		struct probe *probe;

		assert_int_equal(probe_replace("store", replacements[i], NULL, &probe), 0);
		assert_float_equal(store_and_square(3), 9, 0);
		detach(probe);
	}
}

SEEN long first(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j)
{
	return a + b + c + d + e + f + g + h + i + j;
}

TARGET long call_first(long n)
{
	return first(n, n, n, n, n, n, n, n, n + 1, n + 2) + n;
}

static long last(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j)
{
	be_rude();
	return g * 100 + i * 10 + j;
}

TEST(arguments_on_the_stack_reach_the_replacement)
{
	replace("first", last, NULL);
	assert_int_equal(call_first(1), 124);
}

struct row {
	long cells[200];
};

SEEN long cell(struct row row, long at)
{
	return row.cells[at];
}

TARGET long call_cell(const struct row *row, long at)
{
	return cell(*row, at) + at;
}

static long twice_the_cell(struct row row, long at)
{
	return row.cells[at] * 2;
}

TEST(all_of_a_large_struct_reaches_the_replacement)
{
	static const struct row row = {{[199] = 4000}};

	replace("cell", twice_the_cell, NULL);
	assert_int_equal(call_cell(&row, 199), 8199);
}

#ifdef __x86_64__
/* With a frame pointer, no table says how much these callers reserve: for two rows, and in a loop. */
/* clang-format off */
__asm__(".text\n"
	WITH_TABLE(second_cell, "mov 1608(%rsp,%rdi,8),%rax; ret")
	WITH_TABLE(call_second_cell, "push %rbp; .cfi_def_cfa_offset 16; mov %rsp,%rbp; .cfi_def_cfa_register %rbp;"
		"sub $1600,%rsp; movq $4000,1592(%rsp); sub $1600,%rsp; call second_cell; leave; ret")
	WITH_TABLE(far_cell, "mov 8(%rsp,%rdi,8),%rax; ret")
	WITH_TABLE(call_far_cell, "push %rbp; .cfi_def_cfa_offset 16; mov %rsp,%rbp; .cfi_def_cfa_register %rbp;"
		"lea -0x40000(%rsp),%r11; 1: sub $4096,%rsp; orq $0,(%rsp); cmp %r11,%rsp; jne 1b; call far_cell; leave; ret"));
/* clang-format on */
long call_second_cell(long at);

static long twice_the_second(struct row first, struct row second, long at)
{
	return second.cells[at] * 2;
}

TEST(structs_that_are_reserved_one_by_one_all_reach_the_replacement)
{
	replace("second_cell", twice_the_second, NULL);
	assert_int_equal(call_second_cell(199), 8000);
}

TEST(a_function_whose_arguments_may_be_too_large_to_copy_is_not_replaced)
{
	struct probe *probe;

	assert_int_equal(probe_replace("far_cell", twice_the_cell, NULL, &probe), -ENOTSUP);
	assert_non_null(strstr(probe_last_error(), "too much to copy"));
}
#endif

#ifdef __aarch64__
/* clang-format off */
__asm__(".text\n.p2align 2\n.arch_extension sve\n"
	ASM_FUNCTION(vector_leaf, "add x0,x0,1; ret\n")
	ASM_FUNCTION(vector_user, "incb x0; ret\n")
	ASM_FUNCTION(scalar_caller, "mov x9,x30; bl vector_user; ret x9\n")
	ASM_FUNCTION(vector_caller, "mov x9,x30; dup z7.d,x0; bl vector_leaf; str z7,[x1]; ret x9\n"));
/* clang-format on */

TEST(a_function_whose_caller_may_keep_scalable_vectors_is_not_replaced)
{
	struct probe *probe;

	if (!(getauxval(AT_HWCAP) & HWCAP_SVE))
		skip_test("no SVE");
	assert_int_equal(probe_replace("vector_leaf", rude_scale, NULL, &probe), -ENOTSUP);
	assert_non_null(strstr(probe_last_error(), "scalable vectors"));
	assert_int_equal(probe_replace("vector_user", rude_scale, NULL, &probe), -ENOTSUP);
}
#endif
