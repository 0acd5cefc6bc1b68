/*
 * Probes under a shadow stack and landing pads, in the model of cet_model.c. An attach is too long to step through, so
 * the linker has its question about the shadow stack answered here.
 */
#include <csignal>
#include <dlfcn.h>
#include <initializer_list>

#include "support.h"

extern "C" {
#include "cet_model.h"

bool really_has_shadow_stack(void) __asm__("__real_arch_has_shadow_stack");
bool has_shadow_stack(void) __asm__("__wrap_arch_has_shadow_stack");

static bool is_pretended;

bool has_shadow_stack(void)
{
	return is_pretended || really_has_shadow_stack();
}

static void *volatile seen_caller;
static volatile long sink;

TARGET long subject_leaf(long a)
{
	if (a < 0)
		throw a;
	return a + 1;
}

TARGET long subject_tail(long a)
{
	return subject_leaf(a * 2);
}

TARGET long subject_by_pointer(long a, long (*next)(long))
{
	return next(a);
}

TARGET long reads_caller(long a)
{
	seen_caller = __builtin_return_address(0);
	return a;
}

TARGET long leads_to_reader(long a)
{
	return reads_caller(a + 5);
}

TARGET long unprobed(long a)
{
	return subject_leaf(a) + sink;
}

TARGET long subject_outer(long a)
{
	long sum = subject_tail(a) + subject_by_pointer(a, unprobed);

	KEEP(sum);
	return sum;
}

TARGET long subject_catches(long a)
{
	try {
		return subject_by_pointer(a, unprobed) + sink;
	} catch (long) {
		return 7;
	}
}

TARGET long replaced(long a)
{
	return a + sink;
}

long starts_with_call(void), unpaired(void), has_no_pad(void), loops_after_pad(long);
}

/* clang-format off */
__asm__(".pushsection .text\n.p2align 4\n"
	ASM_FUNCTION(starts_with_call, "call has_no_pad; ret")
	ASM_FUNCTION(unpaired, "lea 1f(%rip),%rax; push %rax; ret; 1: ret")
	ASM_FUNCTION(loops_after_pad, "endbr64; 1: dec %rdi; jg 1b; mov $1,%eax; ret")
	ASM_FUNCTION(has_no_pad, "mov $1,%eax; ret")
	".popsection");
/* clang-format on */

static tally counted;

static model_outcome run(bool (*work)(void))
{
	if (dlsym(RTLD_DEFAULT, "__asan_init"))
		skip_test("the sanitizer's code has no landing pads");
	return run_in_model(work);
}

static model_outcome assert_fit(bool (*work)(void))
{
	model_outcome outcome = run(work);

	if (outcome.fault)
		fail_msg("%s, at %p", outcome.fault, outcome.at);
	return outcome;
}

/* The first call makes the return stubs, and the second finds them. */
static bool calls()
{
	return subject_outer(2) == 8 && subject_outer(3) == 11;
}

static bool catches()
{
	return subject_catches(-1) == 7 && calls();
}

TEST(the_model_finds_faults)
{
	assert_string_equal(run([] { return unpaired() != 0; }).fault, "a return does not match the shadow stack");
	assert_string_equal(run([] {
				    long (*volatile function)(void) = has_no_pad;

				    return function() != 0;
			    }).fault,
			    "an indirect branch has no landing pad");
	assert_fit(really_has_shadow_stack);
}

static void light(probe_hit *hit, void *)
{
	sink = static_cast<long>(probe_arg(hit, 0)) & 0;
}

static void wide(probe_hit *, void *)
{
	__asm__ volatile("pxor %%xmm0,%%xmm0" : : : "xmm0");
}

static void skips(probe_hit *hit, void *)
{
	probe_skip(hit, probe_arg(hit, 0) + 1);
}

TEST(every_path_is_fit_with_exits_and_with_stubs)
{
	probe_handler *const kinds[][2] = {
		{nullptr, nullptr}, {tally_entry, nullptr}, {light, nullptr}, {tally_entry, tally_return},
		{light, light},	    {rude_entry, light},    {wide, wide}};

	for (bool at_exits : {false, true}) {
		is_pretended = at_exits;
		for (const auto &kind : kinds) {
			probe *all = attach("subject_*", handlers(kind[0], kind[1], &counted));
			probe *skipping =
				kind[0] == light ? attach("subject_leaf", handlers(skips, kind[1], nullptr)) : nullptr;

			assert_int_equal(site_of(all, 0).at_exits, at_exits && kind[1]);
			assert_true(assert_fit(calls).returns >= 9);
			detach(all);
			if (skipping)
				detach(skipping);
		}
	}
}

TEST(no_return_is_missed)
{
	is_pretended = true;
	count_calls("subject_*", &counted);
	assert_fit([] { return calls() && counted.entries == 10 && counted.returns == 10; });
}

/* Some unwinders are built without regard for a shadow stack. */
static void need_fit_unwinder()
{
	assert_true(catches());
	if (run(catches).fault)
		skip_test("this libgcc cannot unwind a shadow stack");
}

TEST(an_exception_crosses_watched_calls_and_stubs)
{
	need_fit_unwinder();
	for (bool at_exits : {false, true}) {
		probe *all;

		is_pretended = at_exits;
		all = count_calls("subject_*", &counted);
		assert_true(assert_fit(catches).unstacked >= 3);
		detach(all);
	}
}

TEST(an_exception_leaves_a_handler)
{
	probe_handler *throws = [](probe_hit *, void *) { throw 1L; };
	const char *const targets[] = {"subject_leaf", "subject_leaf", "unprobed+4"};

	need_fit_unwinder();
	is_pretended = true;
	for (int i = 0; i < 3; i++) {
		probe_opts opts = handlers(i == 1 ? nullptr : throws, i == 1 ? throws : nullptr, nullptr);
		probe *thrower = attach(targets[i], opts);

		assert_fit([] { return subject_catches(1) == 7; });
		detach(thrower);
	}
}

TEST(a_guard_takes_stubs_off_the_shadow_stack)
{
	count_calls("subject_by_pointer", &counted);
	count_calls("leads_to_reader", &counted);
	assert_int_equal(assert_fit([] {
				 return subject_by_pointer(1, leads_to_reader) == 6 && counted.returns == 2 &&
					reinterpret_cast<uintptr_t>(seen_caller) -
							reinterpret_cast<uintptr_t>(run_in_model) + (1 << 20) <
						2 << 20;
			 }).unstacked,
			 2);
}

TEST(a_relayed_signal_and_a_replacement_are_fit)
{
	static long (*original)(long);
	long (*twice)(long) = [](long a) { return 2 * original(a); };
	probe *replacing;

	is_pretended = true;
	std::signal(SIGFPE, [](int) { subject_outer(1); });
	count_calls("subject_*", &counted);
	assert_int_equal(probe_replace("replaced", reinterpret_cast<void *>(twice),
				       reinterpret_cast<void **>(&original), &replacing),
			 0);
	assert_fit([] { return raise(SIGFPE) == 0 && counted.returns == 5 && replaced(4) == 8; });
}

TEST(what_cannot_match_a_shadow_stack_is_refused)
{
	probe_opts after = handlers(nullptr, nullptr, nullptr);
	int result = 0;

	is_pretended = true;
	after.on_after = tally_entry;
	assert_refused("subject_tail", after, ENOTSUP, "shadow stack");
	assert_refused("starts_with_call", handlers(tally_entry, nullptr, &counted), ENOTSUP, "shadow stack");
	attach("replaced",
	       handlers([](probe_hit *hit, void *error) { *static_cast<int *>(error) = probe_resume_at(hit, hit); },
			nullptr, &result));
	replaced(1);
	assert_int_equal(result, -ENOTSUP);
}

TEST(a_shadow_stack_is_named_as_a_hazard)
{
	assert_null(info_of(count_calls("subject_tail", &counted)).hazard);
	is_pretended = true;
	assert_non_null(strstr(info_of(count_calls("replaced", &counted)).hazard ?: "", "shadow stack"));
}

/* The processor lets an indirect branch land on a breakpoint too. */
TEST(no_branch_takes_a_landing_pads_place)
{
	probe_opts opts = handlers(tally_entry, nullptr, &counted);

	is_pretended = true;
	opts.flags = PROBE_NO_TRAP;
	assert_refused("loops_after_pad", opts, ENOTSUP, "landing pad");
	opts.flags = 0;
	assert_int_equal(site_of(attach("loops_after_pad", opts), 0).method, PROBE_METHOD_TRAP);
	assert_true(loops_after_pad(3) == 1 && counted.entries == 1);
}

/* The end-to-end tests run this one under the command. */
TEST(the_subjects_are_fit)
{
	need_fit_unwinder();
	assert_fit([] { return catches() && subject_by_pointer(1, leads_to_reader) == 6; });
}
