/* Every register is as the program left it, on every path, unless a handler sets it. */
#include <fenv.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/time.h>

#include "machine.h"
#include "wreckers.h"

#define HWCAP2_HAS_SME (1 << 23)
#define RUNS 3 /* a thread's first hit, and a call site's, take the general routines */

/* clang-format off */
__asm__(".text\n.p2align 2\n"
	ASM_FUNCTION(subject, "nop; .globl inside; inside: nop; .globl last; last: ret")
	ASM_FUNCTION(signing, "hint #25; nop; hint #29; ret")
	ASM_FUNCTION(tail_caller, "b subject")
	ASM_FUNCTION(bypassed, "nop; .globl trapdoor; trapdoor: udf #0; .globl beyond; beyond: ret")
	ASM_FUNCTION(lowers_sp, "sub sp,sp,#64; .globl lowered; lowered: nop; ret")
	ASM_FUNCTION(forks, "adr x9,1f; .globl fork_in_road; fork_in_road: br x9; 1: hint #36; ret"));
/* clang-format on */
void subject(void), signing(void), tail_caller(void), bypassed(void), lowers_sp(void), forks(void);
extern const char inside[], last[], beyond[], lowered[], fork_in_road[];

static uint64_t seed = 1;
static long hits;

static void assert_untouched(const void *function, int mode, const char *what)
{
	static struct machine got, expected;

	for (int run = 0; run < RUNS; run++) {
		machine_randomise(&got, mode, &seed);
		expected = got;
		machine_run(&expected, beyond);
		machine_run(&got, function);
		assert_same_machine(&got, &expected, what);
	}
}

static void check(const void *function, const void *site, struct probe_opts opts, int mode, const char *what)
{
	long handlers_run = !!opts.on_entry + !!opts.on_return + !!opts.on_after;
	struct probe *probe;

	opts.data = &hits;
	hits = 0;
	probe = attach_at(site, opts);
	assert_untouched(function, mode, what);
	assert_int_equal(hits, RUNS * handlers_run);
	assert_int_equal(info_of(probe).hits, handlers_run ? 0 : RUNS);
	assert_int_equal(info_of(probe).trap_sites, !!(opts.flags & PROBE_FORCE_TRAP));
	detach(probe);
}

static void check_everywhere(probe_handler *handler, uint64_t flags, int mode)
{
	struct probe_opts entry = PROBE_OPTS(.on_entry = handler, .flags = flags), both = entry;
	struct probe_opts after = PROBE_OPTS(.on_after = handler, .flags = flags);

	both.on_return = handler;
	both.call_data_size = handler ? 48 : 0;
	check(subject, subject, entry, mode, "entry");
	check(subject, subject, both, mode, "entry and return");
	check(signing, signing, entry, mode, "signed entry");
	check(signing, signing, both, mode, "signed entry and return");
	check(subject, inside, entry, mode, "inside");
	check(subject, inside, after, mode, "after");
	check(subject, last, after, mode, "after a return");
}

TEST(registers_survive_counting)
{
	check_everywhere(NULL, 0, widest_mode());
}

TEST(registers_survive_a_minimal_handler)
{
	check_everywhere(wreck_minimal, 0, widest_mode());
}

TEST(registers_survive_a_light_handler)
{
	check_everywhere(wreck_light, 0, widest_mode());
}

TEST(registers_survive_an_atomic_handler)
{
	check_everywhere(wreck_atomic, 0, widest_mode());
}

TEST(registers_survive_a_wide_handler)
{
	check_everywhere(wreck_wide, 0, widest_mode());
}

TEST(registers_survive_a_full_handler)
{
	check_everywhere(wreck_full, 0, MODE_NEON);
}

TEST(registers_survive_a_trap)
{
	check_everywhere(wreck_full, PROBE_FORCE_TRAP, widest_mode());
}

TEST(registers_survive_a_system_call_in_a_handler)
{
	check_everywhere(makes_a_system_call, 0, widest_mode());
}

TEST(registers_survive_handlers_that_try_to_look_light)
{
	for (const struct wrecker *wrecker = wreckers; wrecker < wreckers_end; wrecker++)
		check(subject, subject, handlers(wrecker->handler, wrecker->handler, NULL), widest_mode(),
		      wrecker->name);
}

TEST(registers_survive_a_chain_of_tail_calls)
{
	attach_at(tail_caller, handlers(wreck_wide, wreck_wide, &hits));
	attach_at(subject, handlers(wreck_minimal, wreck_minimal, &hits));
	assert_untouched(tail_caller, widest_mode(), "tail call");
	assert_int_equal(hits, 4 * RUNS);
}

static void resume_beyond(struct probe_hit *hit, void *data)
{
	assert_int_equal(probe_resume_at(hit, beyond), 0);
	wreck_full(hit, data);
}

static void check_resuming(int mode)
{
	check(bypassed, bypassed, handlers(resume_beyond, NULL, NULL), mode, "resumed from the entry");
	check(bypassed, bypassed, (struct probe_opts)PROBE_OPTS(.on_after = resume_beyond), mode, "resumed after");
}

TEST(registers_survive_resuming_elsewhere)
{
	check_resuming(MODE_NEON);
}

TEST(sve_state_survives_at_each_vector_length)
{
	if (widest_mode() != MODE_SVE)
		skip_test("no SVE");
	for (int length = 16; length <= 256; length *= 4) {
		assert_true(prctl(PR_SVE_SET_VL, length) > 0);
		check_everywhere(wreck_sve, 0, MODE_SVE);
		check_resuming(MODE_SVE);
	}
}

/* Each vector is all zero, or all but its low 128 bits are, or all but one byte; or it is left full. */
static void thin_out_vectors(struct machine *machine, size_t length)
{
	for (uint8_t *vector = machine->vectors; vector < machine->vectors + 32 * length; vector += length) {
		uint64_t kind = random_word(&seed) % 4;
		size_t kept = kind == 0 ? length : kind == 1 ? 16 : 0;

		memset(vector + kept, 0, length - kept);
		if (kind == 2)
			vector[random_word(&seed) % length] = 1;
	}
}

TEST(a_system_call_keeps_any_mix_of_wide_and_narrow_vectors)
{
	static struct machine got, expected;

	if (widest_mode() != MODE_SVE)
		skip_test("no SVE");
	attach_at(subject, handlers(makes_a_careful_system_call, NULL, &hits));
	for (int asked = 16; asked <= 256; asked += 16) {
		int length = prctl(PR_SVE_SET_VL, asked);

		assert_true(length > 0);
		machine_randomise(&got, MODE_SVE, &seed);
		thin_out_vectors(&got, length & PR_SVE_VL_LEN_MASK);
		expected = got;
		machine_run(&expected, beyond);
		machine_run(&got, subject);
		assert_same_machine(&got, &expected, "a mix");
	}
}

TEST(streaming_mode_survives)
{
	if (!(getauxval(AT_HWCAP2) & HWCAP2_HAS_SME))
		skip_test("no SME");
	check_everywhere(wreck_full, 0, MODE_STREAMING);
	check_everywhere(wreck_wide, 0, MODE_STREAMING);
	check_everywhere(makes_a_system_call, 0, MODE_STREAMING);
	check_everywhere(makes_a_careful_system_call, 0, MODE_STREAMING);
	check_resuming(MODE_STREAMING);
}

TEST(resuming_keeps_the_signal_mask_and_the_alternate_stack)
{
	static char memory[1 << 17];
	stack_t stack = {.ss_sp = memory, .ss_size = sizeof memory};
	sigset_t mask;

	sigemptyset(&mask);
	sigaddset(&mask, SIGUSR2);
	assert_int_equal(sigprocmask(SIG_BLOCK, &mask, NULL) | sigaltstack(&stack, NULL), 0);
	check_resuming(MODE_NEON);
	assert_int_equal(sigprocmask(SIG_BLOCK, NULL, &mask) | sigaltstack(NULL, &stack), 0);
	assert_true(sigismember(&mask, SIGUSR2) && !sigismember(&mask, SIGUSR1));
	assert_ptr_equal(stack.ss_sp, memory);
	assert_int_equal(stack.ss_flags, 0);
}

static void raise_sp(struct probe_hit *hit, void *data)
{
	uint64_t sp;

	assert_int_equal(probe_get_register(hit, probe_register("sp"), &sp, sizeof sp), 0);
	sp += 64;
	assert_int_equal(probe_set_register(hit, probe_register("sp"), &sp, sizeof sp), 0);
	wreck_full(hit, data);
}

TEST(a_handler_moves_the_stack_pointer_and_nothing_else)
{
	check(lowers_sp, lowered, handlers(raise_sp, NULL, NULL), widest_mode(), "sp set before");
	check(lowers_sp, lowered, (struct probe_opts)PROBE_OPTS(.on_after = raise_sp), widest_mode(), "sp set after");
}

static void clear_x9(struct probe_hit *hit, void *data)
{
	assert_int_equal(probe_set_register(hit, probe_register("x9"), &(uint64_t){0}, 8), 0);
}

TEST(a_branch_that_was_taken_ignores_a_change_to_its_register)
{
	static struct machine machine;

	attach_at(fork_in_road, (struct probe_opts)PROBE_OPTS(.on_after = clear_x9));
	machine_randomise(&machine, MODE_NEON, &seed);
	machine_run(&machine, forks);
	assert_int_equal(machine.x[9], 0);
}

static void flip(struct probe_hit *hit, const char *prefix, int count, size_t size, uint64_t bits)
{
	for (int n = 0; n < count; n++) {
		uint64_t value[32];
		char name[16];

		snprintf(name, sizeof name, count > 1 ? "%s%d" : "%s", prefix, n);
		assert_int_equal(probe_get_register(hit, probe_register(name), value, size), 0);
		value[(size - 1) / 8] ^= bits;
		assert_int_equal(probe_set_register(hit, probe_register(name), value, size), 0);
	}
}

static size_t vector_length(void)
{
	return widest_mode() == MODE_SVE ? prctl(PR_SVE_GET_VL) & PR_SVE_VL_LEN_MASK : 16;
}

static void flip_all(struct probe_hit *hit, void *data)
{
	flip(hit, "x", 30, 8, 1);
	flip(hit, "q", 32, 16, 2);
	flip(hit, "nzcv", 1, 4, 0x60000000);
	flip(hit, "fpsr", 1, 4, 0x10);
	flip(hit, "fpcr", 1, 4, 0x400000);
	if (widest_mode() == MODE_SVE) {
		flip(hit, "z", 32, vector_length(), 4);
		flip(hit, "p", 16, 1, 8);
	} else {
		assert_int_equal(probe_get_register(hit, probe_register("z0"), &data, 8), -ENOENT);
	}
	assert_int_equal(fegetround(), FE_TONEAREST);
}

TEST(a_handler_reads_and_writes_every_register)
{
	static struct machine got, expected;
	size_t length = vector_length();

	for (int at_return = 0; at_return < 2; at_return++) {
		struct probe *probe =
			attach_at(subject, handlers(at_return ? NULL : flip_all, at_return ? flip_all : NULL, NULL));

		machine_randomise(&got, widest_mode(), &seed);
		got.fpcr |= FE_UPWARD;
		expected = got;
		machine_run(&expected, beyond);
		machine_run(&got, subject);
		for (size_t n = 0; n < 32; n++) {
			expected.x[n % 31] ^= n < 30;
			expected.vectors[n * length + 8] ^= 2;
			expected.vectors[n * length + length - 8] ^= got.mode == MODE_SVE ? 4 : 0;
			expected.vectors[32 * length + n * length / 8] ^= got.mode == MODE_SVE && n < 16 ? 8 : 0;
		}
		expected.nzcv ^= 0x60000000;
		expected.fpsr ^= 0x10;
		expected.fpcr ^= 0x400000;
		assert_same_machine(&got, &expected, "flipped");
		detach(probe);
	}
}

TEST(registers_have_the_assemblers_names)
{
	static const char *const unknown[] = {"", "x", "x31", "v32", "p16", "x1y", "x-1", "r0", "rax"};

	assert_int_equal(probe_register("lr"), probe_register("x30"));
	assert_int_equal(probe_register("fp"), probe_register("w29"));
	assert_int_equal(probe_register("d7"), probe_register("v7"));
	for (size_t i = 0; i < sizeof unknown / sizeof *unknown; i++)
		assert_int_equal(probe_register(unknown[i]), -ENOENT);
}

static volatile long signals;

static void call_subject(int signal)
{
	subject(); /* NOLINT(bugprone-signal-handler): it does nothing */
	signals++;
}

TEST(counting_loses_nothing_to_a_signal_handler)
{
	struct probe *probe = attach_at(subject, handlers(NULL, NULL, NULL));
	long calls = 1;

	subject();
	signal(SIGALRM, call_subject);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
	for (; signals < 1000; calls++)
		subject();
	signal(SIGALRM, SIG_IGN);
	assert_int_equal(info_of(probe).hits, calls + signals);
	assert_int_equal(info_of(probe).missed, 0);
}
