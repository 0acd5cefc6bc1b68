/* Every register and the red zone survive each path, and handlers see and change what they ask for. */
#include <signal.h>
#include <sys/time.h>

#include "machine.h"

#define RUNS 4 /* the first hit of a thread, and of a call site, takes the general routines */

#ifdef THREAD_LOCAL_BYTES
__thread char ballast[THREAD_LOCAL_BYTES] __attribute__((used));
#endif

static void check_survival(const uint32_t *site, unsigned moments)
{
	for (enum kind kind = 0; kind < KINDS; kind++) {
		struct machine before[RUNS], expected[RUNS];
		struct probe *probe;
		char what[32];

		for (int i = 0; i < RUNS; i++) {
			before[i] = random_machine();
			expected[i] = run_body(before[i]);
		}
		probe = attach_at(site, probe_of(kind, moments));
		snprintf(what, sizeof what, "kind %d", kind);
		for (int i = 0; i < RUNS; i++) {
			struct machine got = run_body(before[i]);

			assert_same(&expected[i], &got, what);
		}
		assert_int_equal(take_hits(probe), RUNS * (kind == COUNTING ? 1 : __builtin_popcount(moments)));
	}
}

TEST(the_harness_sets_what_it_is_given)
{
	struct machine before = random_machine(), got = run_body(before);

	before.lr = got.lr;
	assert_same(&before, &got, "no probe");
}

TEST(all_state_survives_an_entry)
{
	check_survival(machine_body, BEFORE);
}

TEST(all_state_survives_a_return)
{
	check_survival(machine_body, ON_RETURN);
	check_survival(machine_body, BEFORE | ON_RETURN);
}

TEST(all_state_survives_inside_a_function)
{
	check_survival(machine_body + 1, BEFORE);
}

TEST(all_state_survives_a_handler_after_an_instruction)
{
	check_survival(machine_body + 1, AFTER);
	check_survival(machine_body + 3, BEFORE | AFTER);
}

static void call_body(struct probe_hit *hit, void *data)
{
	void (*volatile body)(void) = (void (*)(void))machine_body;

	body();
}

TARGET void outer(void)
{
	__asm__ volatile("");
}

static struct machine nested_before, nested_got;

static void run_body_in_handler(struct probe_hit *hit, void *data)
{
	nested_got = run_body(nested_before);
}

TEST(all_state_survives_a_missed_hit)
{
	struct machine expected;

	nested_before = random_machine();
	expected = run_body(nested_before);
	attach_at(outer, handlers(run_body_in_handler, NULL, NULL));
	for (enum kind kind = 0; kind < KINDS; kind++) {
		for (unsigned moments = BEFORE; moments <= (BEFORE | ON_RETURN); moments += ON_RETURN) {
			struct probe *probe = attach_at(machine_body, probe_of(kind, moments));

			outer();
			assert_same(&expected, &nested_got, "nested");
			assert_int_equal(info_of(probe).missed, 1);
			detach(probe);
		}
	}
}

static uint64_t get(struct probe_hit *hit, const char *name)
{
	uint64_t value = 0;

	assert_int_equal(probe_get_register(hit, probe_register(name), &value, strcmp(name, "vscr") ? 8 : 4), 0);
	return value;
}

static void set(struct probe_hit *hit, const char *name, uint64_t value)
{
	assert_int_equal(probe_set_register(hit, probe_register(name), &value, strcmp(name, "vscr") ? 8 : 4), 0);
}

static const char *numbered(const char *prefix, int n)
{
	static char name[16];

	snprintf(name, sizeof name, "%s%d", prefix, n);
	return name;
}

static void exchange(struct probe_hit *hit, const char *name, uint64_t from, uint64_t to)
{
	assert_int_equal(get(hit, name), from);
	set(hit, name, to);
}

static void exchange_all(struct probe_hit *hit, void *data)
{
	const struct machine *from = data, *to = from + 1;

	for (int n = 0; n < 32; n++) {
		assert_int_equal(get(hit, numbered("f", n)), from->vsx[n][0]);
		if (n != 1 && n != 13)
			exchange(hit, numbered("r", n), from->gpr[n], to->gpr[n]);
	}
	for (int n = 0; n < 64; n++) {
		int reg = probe_register(n < 48 ? numbered("vs", n) : numbered("v", n - 32));
		unsigned __int128 value;

		assert_int_equal(probe_get_register(hit, reg, &value, sizeof value), 0);
		assert_true(value == ((unsigned __int128)from->vsx[n][0] << 64 | from->vsx[n][1]));
		value = (unsigned __int128)(n < 32 ? 0 : to->vsx[n][0]) << 64 | to->vsx[n][1];
		assert_int_equal(probe_set_register(hit, reg, &value, sizeof value), 0);
		if (n < 32)
			exchange(hit, numbered("f", n), 0, to->vsx[n][0]);
	}
	exchange(hit, "ctr", from->ctr, to->ctr);
	exchange(hit, "cr", from->cr, to->cr);
	exchange(hit, "xer", from->xer, to->xer);
	exchange(hit, "fpscr", from->fpscr, to->fpscr);
	exchange(hit, "vscr", from->vscr[0], to->vscr[0]);
	assert_int_equal(get(hit, "r1"), get(hit, "sp"));
	assert_memory_equal((uint64_t *)get(hit, "sp") - RED_ZONE_WORDS, from->red_zone, sizeof from->red_zone);
}

TEST(a_handler_reads_and_writes_every_register)
{
	struct machine pair[2] = {random_machine(), random_machine()}, expected, got;

	memcpy(pair[1].red_zone, pair[0].red_zone, sizeof pair[0].red_zone);
	memcpy(pair[1].memory, pair[0].memory, sizeof pair[0].memory);
	expected = run_body(pair[1]);
	for (int on_return = 0; on_return < 2; on_return++) {
		struct probe *probe = attach_at(
			machine_body, handlers(on_return ? NULL : exchange_all, on_return ? exchange_all : NULL, pair));

		got = run_body(pair[0]);
		assert_same(&expected, &got, "exchanged");
		detach(probe);
	}
	for (const char *const *name = (const char *[]){"r32", "f32", "v32", "vs64", "r", "r-1", "", NULL}; *name;
	     name++)
		assert_int_equal(probe_register(*name), -ENOENT);
}

static void note_modes(struct probe_hit *hit, void *fpscr)
{
	double value;

	__asm__ volatile("mffs %0" : "=d"(value));
	memcpy(fpscr, &value, sizeof value);
}

TEST(a_handler_runs_in_the_default_floating_point_modes)
{
	uint64_t fpscr = 1, modes = UINT64_C(0x7000000ff);
	struct machine before = random_machine();

	attach_at(machine_body, handlers(note_modes, NULL, &fpscr));
	for (before.fpscr = 1; before.fpscr; before.fpscr = before.fpscr == 1 ? UINT64_C(1) << 32 : 0) {
		assert_int_equal(run_body(before).fpscr, before.fpscr);
		assert_int_equal(fpscr & modes, 0);
	}
}

static void leave_by_the_side(struct probe_hit *hit, void *data)
{
	set(hit, "sp", get(hit, "sp") - 64);
	probe_resume_at(hit, machine_side_exit);
}

TEST(resuming_elsewhere_on_another_stack_pointer_keeps_all_state)
{
	const struct probe_opts ways[] = {PROBE_OPTS(.on_entry = leave_by_the_side),
					  PROBE_OPTS(.on_return = leave_by_the_side),
					  PROBE_OPTS(.on_after = leave_by_the_side)};

	for (size_t i = 0; i < COUNT(ways); i++) {
		struct machine before = random_machine(), expected = run_body(before), got;
		struct probe *probe = attach_at(machine_body, ways[i]);

		got = run_body(before);
		expected.gpr[3] = 77;
		assert_same(&expected, &got, "resumed");
		detach(probe);
	}
}

static void lower_stack(struct probe_hit *hit, void *data)
{
	set(hit, "sp", get(hit, "sp") - 64);
}

TEST(setting_only_the_stack_pointer_runs_the_instruction)
{
	struct program program = new_program();
	struct machine before = random_machine(), expected, got;

	put(&program, NOP);
	put(&program, BLR);
	expected = run_program(&program, before);
	program.at = program.start;
	put(&program, ADDI(1, 1, 64));
	attach_at(program.start, handlers(lower_stack, NULL, NULL));
	got = run_program(&program, before);
	assert_same(&expected, &got, "lowered");
}

static void block_and_leave(struct probe_hit *hit, void *data)
{
	sigprocmask(SIG_BLOCK, data, NULL);
	leave_by_the_side(hit, data);
}

TEST(resuming_elsewhere_keeps_the_signal_mask)
{
	sigset_t one, now;

	sigemptyset(&one);
	sigaddset(&one, SIGUSR2);
	attach_at(machine_body, handlers(block_and_leave, NULL, &one));
	assert_int_equal(run_body(random_machine()).gpr[3], 77);
	sigprocmask(SIG_BLOCK, NULL, &now);
	assert_true(sigismember(&now, SIGUSR2) && !sigismember(&now, SIGUSR1));
}

static void skip_with_5(struct probe_hit *hit, void *data)
{
	probe_skip(hit, 5);
}

static void add_one(struct probe_hit *hit, void *data)
{
	probe_set_retval(hit, probe_retval(hit) + 1);
}

TEST(skipping_changes_only_the_result)
{
	for (int on_return = 0; on_return < 2; on_return++) {
		struct machine before = random_machine(), expected = run_body(before), got;
		struct probe *probe = attach_at(machine_body, handlers(skip_with_5, on_return ? add_one : NULL, NULL));

		expected.gpr[3] = 5 + on_return;
		for (int i = 0; i < RUNS; i++) {
			got = run_body(before);
			assert_same(&expected, &got, "skipped");
		}
		detach(probe);
	}
}

static void note_stack_args(struct probe_hit *hit, void *places)
{
	((uint64_t **)places)[hits++] = hit->stack_args;
}

TEST(a_call_has_one_place_for_stack_arguments_on_every_path)
{
	uint64_t *places[2 * RUNS];

	attach_at(machine_body, handlers(note_stack_args, note_stack_args, places));
	for (int i = 0; i < RUNS; i++)
		run_body(random_machine());
	assert_int_equal(hits, COUNT(places));
	for (size_t i = 1; i < COUNT(places); i++)
		assert_ptr_equal(places[i], places[0]);
}

static volatile sig_atomic_t signals;

static void on_alarm(int signal)
{
	call_body(NULL, NULL);
	signals++;
}

TEST(counting_loses_no_hit_to_a_signal_handler_on_the_same_site)
{
	struct probe *probe = attach_at(machine_body, probe_of(COUNTING, BEFORE));
	uint64_t calls = 1;

	call_body(NULL, NULL);
	signal(SIGALRM, on_alarm);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
	for (; signals < 1000; calls++)
		call_body(NULL, NULL);
	signal(SIGALRM, SIG_IGN);
	assert_int_equal(take_hits(probe), calls + signals);
}
