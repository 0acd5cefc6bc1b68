/* What a handler can see and change. */
#include <dlfcn.h>

#include "support.h"

TARGET long add(long a, long b)
{
	return a + b;
}

TARGET long ten(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j)
{
	return a + b + c + d + e + f + g + h + 100 * i + 1000 * j;
}

TARGET double scale(double x, float y)
{
	return x * y;
}

TARGET int fails(void)
{
	errno = ENOSPC;
	return -1;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
TARGET long depth(long n)
{
	long below = n ? depth(n - 1) : -1;

	KEEP(below);
	return below + 1;
}

TARGET long calls_add(long a)
{
	long sum = add(a, 1);

	KEEP(sum);
	return sum;
}

/* A handler that makes an indirect call takes the full detour, so each test can run on both. */
static probe_handler *volatile wrapped[2];

static void full_entry(struct probe_hit *hit, void *data)
{
	wrapped[0](hit, data);
}

static void full_return(struct probe_hit *hit, void *data)
{
	wrapped[1](hit, data);
}

enum way { LIGHT, FULL, TRAP, WAYS };

static struct probe_opts by_way(enum way way, probe_handler *on_entry, probe_handler *on_return, void *data)
{
	struct probe_opts opts = handlers(on_entry, on_return, data);

	wrapped[0] = on_entry;
	wrapped[1] = on_return;
	if (way == FULL)
		opts = handlers(on_entry ? full_entry : NULL, on_return ? full_return : NULL, data);
	opts.flags = way == TRAP ? PROBE_FORCE_TRAP : 0;
	return opts;
}

TEST(detach_restores_the_code)
{
	for (enum way way = 0; way < WAYS; way++) {
		struct tally tally = {0};
		uint8_t before[16];
		struct probe *probe;

		memcpy(before, (void *)ten, sizeof before);
		probe = attach("ten", by_way(way, tally_entry, tally_return, &tally));
		assert_memory_not_equal(before, (void *)ten, sizeof before);
		assert_int_equal(info_of(probe).trap_sites, way == TRAP);
		assert_int_equal(ten(1, 1, 1, 1, 1, 1, 1, 1, 1, 1), 1108);
		detach(probe);
		assert_int_equal(ten(1, 1, 1, 1, 1, 1, 1, 1, 1, 1), 1108);
		assert_memory_equal(before, (void *)ten, sizeof before);
		assert_int_equal(tally.entries, 1);
		assert_int_equal(tally.returns, 1);
	}
}

static void swap_ends(struct probe_hit *hit, void *data)
{
	uint64_t first = probe_arg(hit, 0);

	probe_set_arg(hit, 0, probe_arg(hit, 9));
	probe_set_arg(hit, 9, first);
}

static void negate(struct probe_hit *hit, void *data)
{
	probe_set_retval(hit, -probe_retval(hit));
}

TEST(register_and_stack_arguments_and_the_result_change)
{
	for (enum way way = 0; way < WAYS; way++) {
		struct probe *probe = attach("ten", by_way(way, swap_ends, negate, NULL));

		for (int again = 0; again < 2; again++)
			assert_int_equal(ten(2, 0, 0, 0, 0, 0, 0, 0, 3, 7), -2307);
		detach(probe);
	}
}

static void skip_with_77(struct probe_hit *hit, void *data)
{
	probe_skip(hit, 77);
}

TEST(a_skipped_call_still_runs_its_return_handler)
{
	for (enum way way = 0; way < WAYS; way++) {
		for (int returns = 0; returns < 2; returns++) {
			struct probe *probe = attach("add", by_way(way, skip_with_77, returns ? negate : NULL, NULL));

			for (int again = 0; again < 2; again++)
				assert_int_equal(calls_add(1), returns ? -77 : 77);
			detach(probe);
		}
	}
}

static char order[16];

static void sign(struct probe_hit *hit, void *letter)
{
	order[strlen(order)] = *(char *)letter;
}

TEST(returns_run_in_reverse_even_after_a_skip)
{
	struct probe *middle;

	attach("add", handlers(sign, sign, "a"));
	middle = attach("add", handlers(skip_with_77, sign, "b"));
	attach("add", handlers(sign, sign, "c"));
	assert_int_equal(add(1, 2), 77);
	detach(middle);
	assert_int_equal(add(1, 2), 3);
	assert_string_equal(order, "accbaacca");
}

TEST(a_hundred_probes_share_a_site)
{
	struct tally tally = {0};

	for (int i = 0; i < 100; i++)
		count_calls("add", &tally);
	assert_int_equal(add(1, 2), 3);
	assert_int_equal(tally.entries + tally.returns, 200);
}

static void remember(struct probe_hit *hit, void *wrong)
{
	uint64_t *data = probe_call_data(hit);

	*(long *)wrong += (uintptr_t)data % 16 || data[0] || data[31];
	data[0] = data[31] = probe_arg(hit, 0);
}

static void recall(struct probe_hit *hit, void *wrong)
{
	const uint64_t *data = probe_call_data(hit);

	((long *)wrong)[0] += data[0] != probe_retval(hit) || data[31] != data[0];
	((long *)wrong)[1]++;
}

TEST(call_data_is_zeroed_and_kept_for_70000_open_calls)
{
	for (enum way way = 0; way < TRAP; way++) {
		long seen[2] = {0};
		struct probe_opts opts = by_way(way, remember, recall, seen);
		struct probe *probe;

		opts.call_data_size = PROBE_CALL_DATA_MAX;
		probe = attach("depth", opts);
		assert_int_equal(depth(69999) + depth(9), 70008);
		assert_int_equal(seen[0], 0);
		assert_int_equal(seen[1], 70010);
		detach(probe);
	}
}

static void note_caller(struct probe_hit *hit, void *caller)
{
	*(void **)caller = probe_caller(hit);
}

TEST(the_caller_is_known_at_entry_and_return)
{
	for (enum way way = 0; way < WAYS; way++) {
		for (int returns = 0; returns < 2; returns++) {
			void *caller = NULL;
			struct probe *probe = attach("add", by_way(way, returns ? NULL : note_caller,
								   returns ? note_caller : NULL, &caller));
			char name[32];

			calls_add(calls_add(1));
			assert_int_equal(probe_symbolize(caller, name, sizeof name), 0);
			assert_string_equal(name, "calls_add");
			detach(probe);
		}
	}
}

static void double_floats(struct probe_hit *hit, void *data)
{
	probe_set_float_arg(hit, 0, sizeof(double), 2 * probe_float_arg(hit, 0, sizeof(double)));
	probe_set_float_arg(hit, 1, sizeof(float), 2 * probe_float_arg(hit, 1, sizeof(float)));
}

static void add_a_half(struct probe_hit *hit, void *data)
{
	probe_set_float_retval(hit, sizeof(double), probe_float_retval(hit, sizeof(double)) + 0.5);
}

TEST(floating_point_arguments_and_results_change)
{
	attach("scale", handlers(double_floats, add_a_half, NULL));
	assert_true(scale(1.5, 2.5F) == 15.5);
}

static void trade_errno(struct probe_hit *hit, void *seen)
{
	*(int *)seen = probe_errno(hit);
	probe_set_errno(hit, EPERM);
}

TEST(errno_changes_only_when_a_handler_asks)
{
	struct tally tally = {0};
	int seen = 0;

	attach("fails", handlers(rude_entry, rude_return, &tally));
	fails();
	assert_int_equal(errno, ENOSPC);
	attach("fails", handlers(NULL, trade_errno, &seen));
	fails();
	assert_int_equal(errno, EPERM);
	assert_int_equal(seen, ENOSPC);
}

static void decline_odd(struct probe_hit *hit, void *data)
{
	if (probe_arg(hit, 0) % 2)
		probe_decline_return(hit);
}

TEST(a_return_can_be_declined_for_one_call)
{
	struct tally declining = {0}, other = {0};
	struct probe *probe = attach("depth", handlers(decline_odd, tally_return, &declining));

	count_calls("depth", &other);
	assert_int_equal(depth(9), 9);
	assert_int_equal(declining.returns, 5);
	assert_int_equal(other.returns, 10);
	assert_int_equal(info_of(probe).missed, 0);
}

static void call_again(struct probe_hit *hit, void *tally)
{
	((struct tally *)tally)->entries += add(1, 0);
}

TEST(a_hit_inside_a_handler_is_missed)
{
	struct tally tally = {0};
	uint64_t missed = 0;
	struct probe_opts opts = handlers(call_again, NULL, &tally);
	struct probe *probe;

	opts.missed = &missed;
	probe = attach("add", opts);
	assert_int_equal(add(2, 2) + add(1, 1), 6);
	assert_int_equal(tally.entries, 2);
	assert_int_equal(info_of(probe).missed, 2);
	assert_int_equal(missed, 2);
}

TEST(muted_hits_and_our_own_are_ignored)
{
	struct probe *probe = attach("add", handlers(NULL, NULL, NULL)),
		     *ours = attach("libc:malloc", handlers(NULL, NULL, NULL));

	detach(attach("ten", handlers(NULL, NULL, NULL)));
	probe_mute();
	add(1, 1);
	probe_unmute();
	add(1, 1);
	assert_int_equal(info_of(probe).hits, 1);
	assert_int_equal(info_of(probe).missed + info_of(ours).missed + info_of(ours).hits, 0);
}

TEST(each_probe_counts_its_own_hits)
{
	struct tally tally = {0};
	struct probe *first = attach("add", handlers(NULL, NULL, NULL)), *second, *third;

	add(add(1, 1), 1);
	second = attach("add", handlers(NULL, NULL, NULL));
	third = count_calls("add", &tally);
	add(1, 1);
	detach(third);
	assert_int_equal(probe_disable(first), 0);
	add(1, 1);
	assert_int_equal(info_of(first).hits, 3);
	assert_int_equal(site_of(second, 0).hits, 2);
}

static int disabling_result;

static void disable_other(struct probe_hit *hit, void *other)
{
	disabling_result = probe_disable(other);
}

TEST(a_handler_is_refused_what_would_not_stop_a_count)
{
	struct probe *counter = attach("add", handlers(NULL, NULL, NULL));

	attach("depth", handlers(disable_other, NULL, counter));
	depth(0);
	assert_int_equal(disabling_result, -EDEADLK);
}

static void spoil_int(struct probe_hit *hit, void *place)
{
	*(int *)place = EIO;
}

TEST(errno_is_restored_when_it_is_the_handlers_data)
{
	attach("add", handlers(spoil_int, NULL, &errno));
	*(volatile int *)&errno = ENOENT;
	add(1, 1);
	assert_int_equal(*(volatile int *)&errno, ENOENT);
}

static uint64_t *own_array(void *array)
{
	return array;
}

static int choose_counter(struct probe_site *site, void *data)
{
	site->counter = strcmp(site->name, "add") == 0 ? 1 : 2;
	return strcmp(site->name, "ten") != 0;
}

TEST(hits_can_be_counted_in_the_callers_memory)
{
	static uint64_t counts[3];
	struct probe *probe = attach("[adt][de][dpn]*", (struct probe_opts)PROBE_OPTS(.on_match = choose_counter,
										      .thread_counters = own_array,
										      .counters_data = counts));

	add(depth(3), ten(1, 1, 1, 1, 1, 1, 1, 1, 1, 1));
	assert_int_equal(counts[1], 1);
	assert_int_equal(counts[2], 4);
	for (size_t i = 0; i < info_of(probe).sites; i++)
		assert_string_not_equal(site_of(probe, i).name, "ten");
}

TEST(a_disabled_probe_has_its_code_back)
{
	struct tally tally = {0};
	struct probe_opts opts = handlers(tally_entry, tally_return, &tally);
	uint8_t before[16];
	struct probe *probe;

	memcpy(before, (void *)ten, sizeof before);
	opts.flags = PROBE_DISABLED;
	probe = attach("ten", opts);
	assert_int_equal(site_of(probe, 0).method, PROBE_METHOD_BRANCH);
	for (int state = 0; state < 4; state++) {
		long was = tally.returns;

		assert_int_equal((state & 1 ? probe_enable : probe_disable)(probe), 0);
		assert_int_equal((state & 2 ? probe_enable : probe_disable)(NULL), 0);
		ten(1, 1, 1, 1, 1, 1, 1, 1, 1, 1);
		assert_int_equal(tally.returns - was, state == 3);
		assert_int_equal(memcmp(before, (void *)ten, sizeof before) != 0, state == 3);
	}
}

static struct probe *current;
static int results[4];

static void use_the_api(struct probe_hit *hit, void *data)
{
	struct probe_opts opts = handlers(tally_entry, NULL, NULL);
	struct probe_site site = {.size = sizeof site};
	struct probe *other;

	results[0] = probe_attach("ten", &opts, &other);
	results[1] = probe_hit_site(hit, &site) || strcmp(site.name, "add") != 0 || site.address != (void *)add;
	results[2] += (int)info_of(current).sites;
	results[3] = (data ? probe_detach : probe_disable)(current);
}

TEST(a_handler_can_disable_and_detach_but_not_attach)
{
	current = attach("add", handlers(use_the_api, NULL, NULL));
	add(add(1, 1), 1);
	assert_int_equal(results[0], -EDEADLK);
	assert_int_equal(results[1], 0);
	assert_int_equal(results[2], 1);
	assert_int_equal(probe_enable(current), 0);
	add(1, 1);
	assert_int_equal(results[2], 2);
	current = attach("add", handlers(use_the_api, NULL, "detach"));
	add(add(1, 1), 1);
	assert_int_equal(results[2], 3);
	assert_int_equal(results[3], 0);
}

static long (*real_add)(long, long);

static long add_twice(long a, long b)
{
	return real_add(real_add(a, b), b);
}

TEST(a_replaced_function_stays_callable)
{
	struct tally tally = {0};
	struct probe *probe, *counting, *second;

	assert_int_equal(probe_replace("add", (void *)add_twice, (void **)&real_add, &probe), 0);
	assert_int_equal(calls_add(10), 12);
	counting = count_calls("add", &tally);
	assert_int_equal(calls_add(10), 12);
	assert_int_equal(tally.returns, 1);
	assert_int_equal(probe_replace("add", (void *)add_twice, NULL, &second), -ENOTSUP);
	assert_int_equal(probe_replace("[at][de][dn]", (void *)add_twice, NULL, &second) < 0, true);
	detach(probe);
	assert_int_equal(calls_add(10), 11);
	assert_int_equal(real_add(1, 2), 3);
	detach(counting);
}

TEST(on_after_runs_in_the_original_of_a_replaced_function_or_is_refused)
{
	struct tally tally = {0};
	struct probe_opts opts = PROBE_OPTS(.on_after = tally_entry, .data = &tally);
	struct probe *probe, *after;

	assert_int_equal(probe_replace("add", (void *)add_twice, (void **)&real_add, &probe), 0);
	assert_refused("add", opts, ENOTSUP, "attach that first");
	assert_int_equal(calls_add(10), 12);
	detach(probe);
	assert_int_equal(probe_attach("add", &opts, &after), 0);
	assert_int_equal(probe_replace("add", (void *)add_twice, (void **)&real_add, &probe), 0);
	assert_int_equal(calls_add(10), 12);
	assert_int_equal(tally.entries, 2);
	detach(probe);
	detach(after);
}

static long noisy_add(long a, long b)
{
	struct tally tally = {0};

	rude_entry(NULL, &tally);
	return a + b;
}

static void passes_null(struct probe_hit *hit, void *errors)
{
	((int *)errors)[0] = probe_resume_at(hit, NULL);
	((int *)errors)[1] = probe_get_register(hit, probe_register("sp"), NULL, 8);
}

TEST(what_could_only_crash_is_refused)
{
	static int errors[2];
	struct probe *probe;

	assert_refused("add", handlers((probe_handler *)errors, NULL, NULL), EFAULT, "not code");
	assert_int_equal(probe_replace("add", errors, NULL, &probe), -EFAULT);
	assert_int_equal(probe_replace("add", (void *)add, NULL, &probe), -ENOTSUP);
	assert_int_equal(probe_replace("libprobe:probe_symboliz?", (void *)add, NULL, &probe), -ENOTSUP);
	attach("add", handlers(passes_null, NULL, errors));
	assert_int_equal(add(1, 2), 3);
	assert_true(errors[0] == -EINVAL && errors[1] == -EINVAL);
}

TEST(a_light_handler_turns_full_when_its_callee_is_replaced)
{
	struct tally tally = {0};
	struct probe *probe;

	attach("scale", handlers(call_again, NULL, &tally));
	assert_int_equal(probe_replace("add", (void *)noisy_add, NULL, &probe), 0);
	errno = 0;
	assert_true(scale(1.5, 3) == 4.5);
	assert_int_equal(errno, 0);
	assert_int_equal(tally.entries, 1);
}

static void note_pc(struct probe_hit *hit, void *pcs)
{
	uintptr_t *slot = pcs;

	assert_int_equal(probe_get_register(hit, probe_register("pc"), &slot[slot[0] != 0], sizeof *slot), 0);
}

TEST(a_handler_runs_after_the_instruction)
{
	uintptr_t pcs[2] = {0};

	attach("ten", (struct probe_opts)PROBE_OPTS(.on_entry = note_pc, .on_after = note_pc, .data = pcs));
	assert_int_equal(ten(1, 1, 1, 1, 1, 1, 1, 1, 1, 1), 1108);
	assert_in_range(pcs[0] - (uintptr_t)ten, 0, 8);
	assert_in_range(pcs[1] - pcs[0], 1, 15);
	assert_int_equal(probe_register("no such"), -ENOENT);
}

TARGET long subtract(long a, long b)
{
	return a - b;
}

static void go_to_subtract(struct probe_hit *hit, void *data)
{
	assert_int_equal(probe_resume_at(hit, (void *)subtract), 0);
}

TEST(resuming_elsewhere_skips_the_instruction_and_its_handlers)
{
	struct tally tally = {0};

	attach("add", (struct probe_opts)PROBE_OPTS(.on_entry = go_to_subtract, .on_after = tally_entry,
						    .on_return = tally_return, .data = &tally));
	assert_int_equal(calls_add(10), 9);
	assert_int_equal(tally.entries + tally.returns, 0);
}

TEST(bad_options_name_their_cause)
{
	struct {
		struct probe_opts opts;
		char later[16];
	} larger = {handlers(tally_entry, NULL, NULL), {0}};
	struct probe_opts good = larger.opts, bad;
	struct probe *probe;

	assert_int_equal(probe_attach("add", NULL, &probe), -EINVAL);
	assert_int_equal(probe_attach("add", &good, NULL), -EINVAL);
	assert_int_equal(probe_detach(NULL), -EINVAL);
	assert_refused(NULL, good, EINVAL, "neither");
	bad = good, bad.size = 8;
	assert_refused("add", bad, EINVAL, "size");
	bad = good, bad.flags = UINT64_C(1) << 40;
	assert_refused("add", bad, EINVAL, "unknown flags");
	bad = good, bad.flags = PROBE_NO_TRAP | PROBE_FORCE_TRAP;
	assert_refused("add", bad, EINVAL, "exclude");
	bad = good, bad.call_data_size = PROBE_CALL_DATA_MAX + 1;
	assert_refused("add", bad, EINVAL, "256");
	bad = good, bad.address = order;
	assert_refused(NULL, bad, EFAULT, "data");
	bad.address = (void *)4096;
	assert_refused(NULL, bad, EFAULT, "nothing is mapped");
	larger.opts.size = sizeof larger;
	assert_int_equal(probe_attach("add", &larger.opts, &probe), 0);
	larger.later[3] = 1;
	assert_int_equal(probe_attach("add", &larger.opts, &probe), -EINVAL);
}
