/*
 * Every kind of handler sees and does the same, whichever routines serve it. A thread's first hit, and the first from
 * each call site, take the general routines, so each check here is repeated.
 */
#include <signal.h>
#include <sys/mman.h>

#include "glibc_only.h"
#include "support.h"

#define ROUNDS 4
#define EACH_ROUND(n) for (long n = 1; n <= ROUNDS; n++) /* NOLINT(bugprone-macro-parentheses): a name */

static long bodies;
static void *true_caller;
static volatile uint64_t seen;

TARGET long triple(long n)
{
	bodies++;
	return 3 * n;
}

TARGET void finds_caller(void)
{
	true_caller = __builtin_return_address(0);
}

TARGET long negate(long n)
{
	return -n;
}

TARGET long by_tail_call(long n)
{
	return triple(n);
}

static __attribute__((noinline)) void something_else(void)
{
	__asm__ volatile("");
}

/* One handler in four forms: brief enough to copy, too long for that, light with a call, and full. */
#define HANDLER_FORMS(name, code)                                     \
	TARGET void name##_brief(struct probe_hit *hit, void *data)   \
	{                                                             \
		code;                                                 \
	}                                                             \
	static void name##_long(struct probe_hit *hit, void *data)    \
	{                                                             \
		__asm__ volatile(".rept 100\nnop\n.endr");            \
		code;                                                 \
	}                                                             \
	static void name##_calling(struct probe_hit *hit, void *data) \
	{                                                             \
		something_else();                                     \
		code;                                                 \
	}                                                             \
	static void name##_full(struct probe_hit *hit, void *data)    \
	{                                                             \
		errno = EDOM;                                         \
		code;                                                 \
	}                                                             \
	static probe_handler *const name[FORMS] = {name##_brief, name##_long, name##_calling, name##_full}

#define FORMS 4
#define EACH_FORM(form) for (size_t form = 0; form < FORMS; form++) /* NOLINT(bugprone-macro-parentheses): a name */

HANDLER_FORMS(adds_one, seen += 1);
HANDLER_FORMS(adds_ten, seen += 10);
HANDLER_FORMS(adds_odd, if (probe_arg(hit, 0) & 1) seen += (uintptr_t)data);
HANDLER_FORMS(notes_caller, seen = (uintptr_t)probe_caller(hit));
HANDLER_FORMS(doubles_argument, probe_set_arg(hit, 0, 2 * probe_arg(hit, 0)));
HANDLER_FORMS(keeps_argument, *(uint64_t *)probe_call_data(hit) += probe_arg(hit, 0));
HANDLER_FORMS(adds_what_was_kept, probe_set_retval(hit, probe_retval(hit) + *(uint64_t *)probe_call_data(hit)));
HANDLER_FORMS(skips, probe_skip(hit, 7));

TEST(the_caller_is_known_before_there_is_any_return_probe)
{
	EACH_FORM(form) {
		struct probe *probe = attach("finds_caller", handlers(notes_caller[form], NULL, NULL));

		EACH_ROUND(n) {
			finds_caller();
			assert_ptr_equal(seen, true_caller);
		}
		detach(probe);
	}
}

TEST(the_caller_is_known_through_a_return_probed_tail_call)
{
	struct tally tally = {0};

	count_calls("by_tail_call", &tally);
	for (size_t i = 0; i < (size_t)2 * FORMS; i++) {
		struct probe *probe = attach("triple", handlers(i % 2 ? NULL : notes_caller[i / 2],
								i % 2 ? notes_caller[i / 2] : NULL, NULL));
		char name[64];

		EACH_ROUND(n) {
			seen = 0;
			assert_int_equal(by_tail_call(n), 3 * n);
			assert_int_equal(probe_symbolize((void *)(uintptr_t)seen, name, sizeof name), 0);
			assert_string_equal(name, __func__);
		}
		detach(probe);
	}
}

TEST(arguments_call_data_and_results_change)
{
	EACH_FORM(form) {
		struct probe *probe = attach("triple", handlers(doubles_argument[form], NULL, NULL));

		errno = EXDEV;
		EACH_ROUND(n)
			assert_int_equal(triple(n), 6 * n);
		detach(probe);
		EACH_FORM(other) {
			struct probe_opts opts = handlers(keeps_argument[form], adds_what_was_kept[other], NULL);

			opts.call_data_size = 8;
			probe = attach("triple", opts);
			EACH_ROUND(n)
				assert_int_equal(triple(n), 4 * n);
			detach(probe);
		}
		assert_int_equal(errno, EXDEV);
	}
}

TEST(a_call_is_skipped)
{
	for (size_t i = 0; i < (size_t)2 * FORMS; i++) {
		struct probe *probe = attach("triple", handlers(skips[i / 2], i % 2 ? adds_one[i / 2] : NULL, NULL));

		seen = 0;
		EACH_ROUND(n)
			assert_int_equal(triple(n), 7);
		assert_int_equal(seen, i % 2 * ROUNDS);
		assert_int_equal(bodies, 0);
		detach(probe);
	}
}

TEST(a_site_runs_the_handlers_that_it_has_now)
{
	for (uintptr_t i = 0; i < (size_t)2 * FORMS; i++) {
		struct probe *one = attach("triple", handlers(adds_one[i / 2], i % 2 ? adds_one[i / 2] : NULL, NULL));
		struct probe *ten = attach("triple", handlers(adds_ten[i / 2], i % 2 ? adds_ten[i / 2] : NULL, NULL));

		seen = 0;
		EACH_ROUND(n)
			triple(n);
		detach(one);
		EACH_ROUND(n)
			triple(n);
		detach(ten);
		assert_int_equal(seen, (1 + i % 2) * 21 * ROUNDS);
		one = attach("triple", handlers(adds_odd[i / 2], NULL, (void *)i));
		seen = 0;
		EACH_ROUND(n)
			triple(n);
		assert_int_equal(seen, i * ROUNDS / 2);
		detach(one);
	}
}

TARGET void notes_alignment(struct probe_hit *hit, void *data)
{
	_Alignas(16) volatile char aligned;
	uintptr_t address = (uintptr_t)&aligned;

	KEEP(address);
	seen |= address % 16;
}

TEST(a_brief_handler_has_its_stack_aligned)
{
	attach("triple", handlers(notes_alignment, notes_alignment, NULL));
	EACH_ROUND(n)
		triple(n);
	assert_int_equal(seen, 0);
}

TEST(a_probe_on_a_brief_handler_misses_its_runs)
{
	struct tally tally = {0};
	struct probe *on_handler;

	attach("triple", handlers(adds_ten_brief, NULL, NULL));
	triple(0);
	on_handler = attach("adds_ten_brief", handlers(tally_entry, NULL, &tally));
	EACH_ROUND(n)
		triple(n);
	assert_int_equal(seen, 10 * (ROUNDS + 1));
	assert_int_equal(info_of(on_handler).missed, ROUNDS);
	assert_int_equal(tally.entries, 0);
}

TARGET void has_late_instruction(struct probe_hit *hit, void *data)
{
	__asm__ volatile(".rept 12\nnop\n.endr\n.globl late_instruction\nlate_instruction:\n.rept 8\nnop\n.endr");
}
extern const char late_instruction[];

TEST(a_probe_far_into_a_brief_handler_misses_its_runs_whichever_comes_first)
{
	struct tally tally = {0};
	struct probe *outer = attach("triple", handlers(has_late_instruction, NULL, NULL));
	struct probe *inner = attach_at(late_instruction, handlers(tally_entry, NULL, &tally));

	EACH_ROUND(n)
		triple(n);
	assert_int_equal(info_of(inner).missed, ROUNDS);
	detach(outer);
	attach("triple", handlers(has_late_instruction, NULL, NULL));
	EACH_ROUND(n)
		triple(n);
	assert_int_equal(info_of(inner).missed, 2 * ROUNDS);
}

TEST(a_brief_handler_can_be_replaced)
{
	struct probe *replacement;

	attach("triple", handlers(adds_ten_brief, adds_ten_brief, NULL));
	assert_int_equal(probe_replace("adds_ten_brief", (void *)adds_one_full, NULL, &replacement), 0);
	errno = EXDEV;
	EACH_ROUND(n)
		triple(n);
	assert_int_equal(seen, 2 * ROUNDS);
	assert_int_equal(errno, EXDEV);
}

static void declines_odd(struct probe_hit *hit, void *data)
{
	if (probe_arg(hit, 0) & 1)
		probe_decline_return(hit);
}

static void diverts_odd(struct probe_hit *hit, void *data)
{
	if (probe_arg(hit, 0) & 1)
		probe_resume_at(hit, data);
}

static void sets_errno(struct probe_hit *hit, void *data)
{
	probe_set_errno(hit, probe_errno(hit) + 1);
}

TEST(a_full_handler_declines_diverts_and_sets_errno)
{
	struct probe *probe = attach("triple", handlers(declines_odd, adds_one_full, NULL));
	void *elsewhere = site_of(attach("negate", (struct probe_opts)PROBE_OPTS(.flags = PROBE_DISABLED)), 0).address;

	EACH_ROUND(n)
		assert_int_equal(triple(n), 3 * n);
	assert_int_equal(seen, ROUNDS / 2);
	detach(probe);
	for (int returns = 0; returns < 2; returns++) {
		probe = attach("triple", handlers(diverts_odd, returns ? adds_one_full : NULL, elsewhere));
		seen = 0;
		EACH_ROUND(n)
			assert_int_equal(triple(n), n & 1 ? -n : 3 * n);
		assert_int_equal(seen, returns * ROUNDS / 2);
		assert_int_equal(info_of(probe).missed, 0);
		detach(probe);
		probe = attach("triple", handlers(sets_errno, returns ? sets_errno : NULL, NULL));
		errno = 0;
		EACH_ROUND(n)
			triple(n);
		assert_int_equal(errno, (1 + returns) * ROUNDS);
		detach(probe);
	}
}

static void notes_places(struct probe_hit *hit, void *places)
{
	uint64_t *place = places;

	probe_get_register(hit, probe_register("pc"), &place[0], sizeof *place);
	probe_get_register(hit, probe_register("sp"), &place[1], sizeof *place);
	place[2] = (uint64_t)probe_float_arg(hit, 3, sizeof(double));
}

TARGET double takes_reals(double a, double b, double c, double d)
{
	return d;
}

TEST(a_full_handler_finds_the_same_registers_at_every_hit)
{
	for (int returns = 0; returns < 2; returns++) {
		uint64_t first[3], now[3];
		struct probe *probe = attach(
			"takes_reals", handlers(returns ? NULL : notes_places, returns ? notes_places : NULL, now));
		struct probe *second = attach("takes_reals", handlers(adds_one_full, NULL, NULL));

		/* While the site is shared, the general routines serve it. */
		for (volatile int round = 0; round < ROUNDS; round++) {
			assert_true(takes_reals(1, 2, 3, 4) == 4);
			if (!round) {
				memcpy(first, now, sizeof first);
				detach(second);
			}
			assert_memory_equal(now, first, sizeof first);
			assert_int_equal(now[2], 4);
		}
		detach(probe);
	}
}

/* Both unwinders must get from the handler to the caller. */
static void unwinds(struct probe_hit *hit, void *data)
{
	void *frames[8];
	int count = backtrace(frames, 8);

	while (count--)
		seen += frames[count] == probe_caller(hit);
	seen += probe_backtrace(hit, frames, 8) > 2 && frames[0] == (void *)triple && frames[1] == probe_caller(hit);
}

TEST(a_full_handler_unwinds)
{
	for (int returns = 0; returns < 2; returns++) {
		struct probe *probe = attach("triple", handlers(unwinds, returns ? unwinds : NULL, NULL));

		seen = 0;
		EACH_ROUND(n)
			assert_int_equal(triple(n), 3 * n);
		assert_int_equal(seen, 2 * (1 + returns) * ROUNDS);
		detach(probe);
	}
}

static sigjmp_buf recovery;

static void counts_frames(struct probe_hit *hit, void *data)
{
	void *frames[16];

	seen = probe_backtrace(hit, frames, 16);
}

static void on_fault(int signal)
{
	triple(1);
	siglongjmp(recovery, 1);
}

/* libgcc reads the code at a pc that has no unwind table. Protection keys can hide good code from it too. */
TEST(a_backtrace_from_a_signal_handler_ends_at_code_that_cannot_be_read)
{
	void (*nowhere)(void) = (void (*)(void))mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	attach("triple", handlers(counts_frames, NULL, NULL));
	sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault}, NULL);
	if (!sigsetjmp(recovery, 1))
		nowhere();
	assert_in_range(seen, 2, 3);
}
