/* The fast routines do what the core's dispatch.c does. Each handler has a twin that needs more registers saved. */
#include "support.h"

#define CALLS 4

/* clang-format off */
__asm__(".text\n.p2align 2\n"
	ASM_FUNCTION(sums, "ldr x9,[sp]; add x0,x0,x7; add x0,x0,x9; ret")
	ASM_FUNCTION(jumps_to_sums, "b sums")
	/* These two are light with any compiler. They add up the last argument, the call data's ends, and the result. */
	ASM_FUNCTION(keep_last_argument, "ldr x2,[x0,#56]; ldr x0,[x0,#96]; ldr x3,[x0]; add x2,x2,x3;"
		"ldr x3,[x0,#40]; add x2,x2,x3; str x2,[x0]; str x2,[x0,#40]; ret")
	ASM_FUNCTION(add_kept_and_result, "ldr x2,[x0,#64]; ldr x0,[x0,#96]; ldr x3,[x0]; add x2,x2,x3;"
		"ldr x3,[x0,#40]; add x2,x2,x3; ldr x3,[x1]; add x2,x2,x3; str x2,[x1]; ret")
	ASM_FUNCTION(add_result, "ldr x2,[x0,#64]; ldr x3,[x1]; add x2,x2,x3; str x2,[x1]; ret")
	/* Its two calls are so far apart that their return slots share a bucket. */
	ASM_FUNCTION(calls_sums_twice, "stp xzr,x30,[sp,#-16]!; bl sums; b 1f; .skip 65536 - 8; 1: bl sums;"
		"ldp xzr,x30,[sp],#16; ret"));
/* clang-format on */
typedef long nine(long, long, long, long, long, long, long, long, long);
nine sums, jumps_to_sums, calls_sums_twice;
probe_handler keep_last_argument, add_kept_and_result, add_result;

#define TWINS(name)                                                                                \
	static inline __attribute__((always_inline)) void name(struct probe_hit *hit, long *seen); \
	static void light_##name(struct probe_hit *hit, void *seen)                                \
	{                                                                                          \
		name(hit, seen);                                                                   \
	}                                                                                          \
	static void wide_##name(struct probe_hit *hit, void *seen)                                 \
	{                                                                                          \
		__asm__ volatile("mov x12,#0" : : : "x12");                                        \
		name(hit, seen);                                                                   \
	}                                                                                          \
	static probe_handler *const name##_twins[] = {light_##name, wide_##name};                  \
	static inline void name(struct probe_hit *hit, long *seen)

TWINS(edit)
{
	seen[0] = (long)probe_caller(hit);
	probe_set_arg(hit, 0, probe_arg(hit, 1));
	probe_set_arg(hit, 7, 200);
	probe_set_arg(hit, 8, probe_arg(hit, 8) + 3000);
}

TWINS(bypass)
{
	probe_skip(hit, 7);
}

TWINS(remember)
{
	long *words = probe_call_data(hit);

	seen[0] = (long)probe_caller(hit);
	seen[2] |= words[0] | words[5];
	words[0] = -1;
	KEEP(words);
	words[5] = (long)probe_arg(hit, 2);
}

TWINS(scale)
{
	seen[1] = (long)probe_caller(hit);
	probe_set_retval(hit, probe_retval(hit) * 10 + ((long *)probe_call_data(hit))[5]);
}

TARGET long call(nine *function)
{
	long result = function(1, 2, 3, 4, 5, 6, 7, 8, 9);

	KEEP(result);
	return result;
}

static void check(probe_handler *on_entry, probe_handler *on_return, long result, int callers)
{
	long seen[3];
	struct probe_opts opts = handlers(on_entry, on_return, seen);
	struct tally tally = {0};
	struct probe *probe, *outer = count_calls("jumps_to_sums", &tally);

	opts.call_data_size = on_return ? 48 : 0;
	probe = attach("sums", opts);
	for (int i = 0; i < 2 * CALLS; i++) {
		memset(seen, 0, sizeof seen);
		assert_int_equal(call(i % 2 ? jumps_to_sums : sums), result);
		for (int n = 0; n < callers; n++)
			assert_in_range(seen[n], (uintptr_t)call, (uintptr_t)call + 128);
		assert_int_equal(seen[2], 0);
	}
	assert_int_equal(tally.returns, CALLS);
	assert_int_equal(info_of(probe).missed, 0);
	detach(probe);
	detach(outer);
}

TEST(arguments_are_read_and_changed)
{
	for (int twin = 0; twin < 2; twin++) {
		check(edit_twins[twin], NULL, 3211, 1);
		check(edit_twins[twin], scale_twins[twin], 32110, 2);
	}
}

TEST(a_skipped_call_still_returns_through_its_handlers)
{
	for (int twin = 0; twin < 2; twin++) {
		check(bypass_twins[twin], NULL, 7, 0);
		check(bypass_twins[twin], scale_twins[twin], 70, 0);
	}
}

TEST(call_data_starts_zeroed_and_reaches_the_return)
{
	for (int twin = 0; twin < 2; twin++)
		check(remember_twins[twin], scale_twins[twin], 183, 2);
}

TEST(a_light_handler_has_its_call_data_through_tail_calls_and_shared_buckets)
{
	for (int has_data = 0; has_data < 2; has_data++) {
		long sum = 0, kept = has_data ? 2 * 8 : 0;
		struct probe_opts opts = has_data ? handlers(keep_last_argument, add_kept_and_result, &sum)
						  : handlers(NULL, add_result, &sum);
		struct probe *inner, *outer;

		opts.call_data_size = has_data ? 48 : 0;
		inner = attach("sums", opts);
		outer = attach("jumps_to_sums", opts);
		for (int i = 0; i < CALLS; i++) {
			sum = 0;
			assert_int_equal(call(jumps_to_sums), 18);
			assert_int_equal(sum, 2 * (18 + kept));
			sum = 0;
			assert_int_equal(call(calls_sums_twice), 17);
			assert_int_equal(sum, 9 + 17 + 2 * kept);
		}
		assert_int_equal(info_of(inner).missed + info_of(outer).missed, 0);
		detach(inner);
		detach(outer);
	}
}
