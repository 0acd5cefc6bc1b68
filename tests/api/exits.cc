/* Functions that read their caller, and so have their returns seen at their own exits. */
#include <atomic>
#include <csetjmp>
#include <dlfcn.h>
#include <initializer_list>
#include <sys/mman.h>
#include <thread>
#include <ucontext.h>
#include <unistd.h>

#include "support.h"

static void *volatile seen_caller;
static volatile long sink;

#define READS_CALLER() (seen_caller = __builtin_return_address(0))

extern "C" {
void *who_called(void);
long passes_to_unnamed(long a);
long passes_to_shared(long a);
long also_passes_to_shared(long a);
extern jmp_buf left_to;
void *passes_to_unnamed_reader(void);

TARGET long adds(long a)
{
	READS_CALLER();
	return a + 1;
}

TARGET long drops_one(long a)
{
	READS_CALLER();
	return a - 1;
}

TARGET double halves(double a)
{
	READS_CALLER();
	return a / 2;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
TARGET long sums(long n)
{
	long below = n ? sums(n - 1) : 0;

	KEEP(below);
	READS_CALLER();
	return below + n;
}

TARGET long plain(long a)
{
	if (a == -1)
		throw a;
	return a * 3;
}

TARGET long passes_to_plain(long a)
{
	READS_CALLER();
	return plain(a + 1);
}

TARGET long passes_if_odd(long a)
{
	READS_CALLER();
	return a & 1 ? plain(a) : a;
}

TARGET long passes_to_pointer(long a, long (*next)(long))
{
	READS_CALLER();
	return next(a);
}

TARGET long passes_to_relative(long a, const char *base, const int32_t *distance)
{
	READS_CALLER();
	return reinterpret_cast<long (*)(long)>(const_cast<char *>(base + *distance))(a);
}

TARGET long passes_to_import(const char *text)
{
	READS_CALLER();
	return strtol(text, nullptr, 10);
}

TARGET size_t passes_to_ifunc(const char *text)
{
	READS_CALLER();
	return strlen(text);
}

TARGET long passes_to_reader(long a)
{
	return adds(a * 2);
}

TARGET __attribute__((cold)) void rarely(void)
{
	sink = sink + 1;
}

TARGET long switches(long a)
{
	READS_CALLER();
	switch (a) {
	case 0:
		return sink;
	case 1:
		return plain(7);
	case 2:
		return sink * 5 + 2;
	case 3:
		rarely();
		return (sink & 0) + 30;
	case 4:
		return (sink & 0) + 44;
	case 5:
		sink = 0;
		return 55;
	case 6:
		return plain(sink + 9) + 1;
	default:
		return -a;
	}
}

TARGET long calls_back(long a, void (*back)(void))
{
	READS_CALLER();
	back();
	KEEP(a);
	return a;
}

TARGET long waits(long a, void (*back)(void))
{
	back();
	KEEP(a);
	return a;
}

TARGET long passes_to_waits(long a, void (*back)(void))
{
	READS_CALLER();
	return waits(a, back);
}

TARGET long waits_and_passes(long a, void (*back)(void))
{
	back();
	return adds(a);
}

TARGET long waits_and_drops(long a, void (*back)(void))
{
	back();
	return drops_one(a);
}

TARGET void *finds_next(const char *name)
{
	void *found = dlsym(RTLD_NEXT, name);

	KEEP(found);
	return found;
}

TARGET long from_one_place(long (*function)(long), long a)
{
	try {
		a = function(a);
	} catch (long) {
		return 0;
	}
	KEEP(a);
	return a;
}
}

#if defined(__x86_64__)
#define COPY_CALLER "mov (%rsp),%rax\n"
#define RETURN "ret"
#elif defined(__aarch64__)
#define COPY_CALLER "mov x0,x30\n"
#define RETURN "ret"
#else
#define COPY_CALLER "mflr 3\nstd 3,0(4)\n"
#define RETURN "blr"
#endif
__asm__(".pushsection .text\n.p2align 4\n" ASM_FUNCTION(runs_on, COPY_CALLER)
		ASM_FUNCTION(run_into, RETURN) ".popsection");

struct calls {
	long entries, returns, result, argument;
	void *caller;
};

static void note_entry(probe_hit *hit, void *data)
{
	static_cast<calls *>(data)->entries++;
	*static_cast<long *>(probe_call_data(hit)) = static_cast<long>(probe_arg(hit, 0));
}

static void note_return(probe_hit *hit, void *data)
{
	calls *noted = static_cast<calls *>(data);

	noted->returns++;
	noted->result = static_cast<long>(probe_retval(hit));
	noted->argument = *static_cast<long *>(probe_call_data(hit));
	noted->caller = probe_caller(hit);
}

static probe *watch(const char *target, void *data, probe_handler *on_entry = note_entry,
		    probe_handler *on_return = note_return)
{
	probe_opts opts = handlers(on_entry, on_return, data);
	probe *attached;

	opts.call_data_size = sizeof(long);
	opts.flags = PROBE_NO_TRAP;
	attached = attach(target, opts);
	assert_true(site_of(attached, 0).at_exits);
	return attached;
}

TEST(a_function_sees_its_caller_and_the_handler_its_result)
{
	calls noted = {};
	void *caller;

	from_one_place(adds, 1);
	caller = seen_caller;
	become_threaded();
	watch("adds", &noted);
	assert_int_equal(from_one_place(adds, 4), 5);
	assert_ptr_equal(seen_caller, caller);
	assert_ptr_equal(noted.caller, caller);
	assert_int_equal(noted.returns, 1);
	assert_int_equal(noted.argument, 4);
	assert_int_equal(noted.result, 5);
}

TEST(each_level_of_a_recursion_has_its_own_call_data)
{
	long right = 0;

	watch(
		"sums", &right,
		[](probe_hit *hit, void *) { *static_cast<uint64_t *>(probe_call_data(hit)) = probe_arg(hit, 0); },
		[](probe_hit *hit, void *count) {
			uint64_t n = *static_cast<uint64_t *>(probe_call_data(hit));

			*static_cast<long *>(count) += probe_retval(hit) == n * (n + 1) / 2;
		});
	assert_int_equal(sums(2000), 2001000);
	assert_int_equal(right, 2001);
}

TEST(a_result_can_be_changed_and_a_call_skipped)
{
	calls noted = {};
	probe *changes = watch("adds", nullptr, nullptr,
			       [](probe_hit *hit, void *) { probe_set_retval(hit, probe_retval(hit) + 10); });

	assert_int_equal(adds(1), 12);
	watch("adds", &noted, [](probe_hit *hit, void *) { probe_skip(hit, 70); });
	assert_int_equal(adds(1), 80);
	assert_int_equal(noted.result, 70);
	detach(changes);
	assert_int_equal(adds(1), 70);
	watch("halves", nullptr, nullptr, [](probe_hit *hit, void *) {
		probe_set_float_retval(hit, sizeof(double), probe_float_retval(hit, sizeof(double)) + 1);
	});
	assert_true(halves(3) == 2.5);
}

TEST(a_tail_call_ends_where_its_callee_returns)
{
	calls noted = {};
	long (*volatile pointer)(long) = labs;

	for (const char *target :
	     {"passes_to_plain", "passes_if_odd", "passes_to_pointer", "passes_to_import", "passes_to_ifunc"})
		watch(target, &noted);
	for (long round = 0; round < 2; round++) {
		assert_true(passes_to_plain(1) == 6 && noted.result == 6 && noted.argument == 1);
		assert_true(passes_if_odd(3) == 9 && noted.result == 9);
		assert_true(passes_if_odd(4) == 4 && noted.result == 4);
		assert_true(passes_to_pointer(5, plain) == 15 && noted.result == 15);
		assert_true(passes_to_pointer(-8, pointer) == 8 && noted.result == 8 && noted.argument == -8);
		assert_true(passes_to_import("123") == 123 && noted.result == 123);
		assert_true(passes_to_ifunc("four") == 4 && noted.result == 4);
		assert_int_equal(plain(1), 3);
		assert_int_equal(noted.returns, 7 * (round + 1));
	}
}

TEST(a_tail_call_through_a_relative_pointer_is_no_switch)
{
	const char *base = reinterpret_cast<const char *>(adds);
	int32_t distance = static_cast<int32_t>(reinterpret_cast<const char *>(plain) - base);
	calls noted = {};

	watch("passes_to_relative", &noted);
	assert_int_equal(passes_to_relative(5, base, &distance), 15);
	assert_true(noted.returns == 1 && noted.result == 15);
}

#if defined(__x86_64__)
extern "C" void *under_breakpoint(void);
extern "C" long passes_by_table(long index);
extern "C" void *reads_in_a_case(long index);

/* clang-format off */
__asm__(".pushsection .text\n.p2align 4\n"
	ASM_FUNCTION(passes_by_table, COPY_CALLER "lea 1f(%rip),%rdx; movslq (%rdx,%rdi,4),%rax; add %rdx,%rax; jmp *%rax")
	".p2align 5\n"
	ASM_FUNCTION(reads_in_a_case, "sub $24,%rsp; lea 2f(%rip),%rdx; movslq (%rdx,%rdi,4),%rax; add %rdx,%rax; jmp *%rax\n"
				      "3: mov 24(%rsp),%rax; add $24,%rsp; ret")
	".p2align 5\n.section .rodata\n.p2align 2\n1: .long plain-1b, plain-1b\n2: .long 3b-2b\n.popsection");
/* clang-format on */

__asm__(".pushsection .text\n.p2align 4\n" ASM_FUNCTION(under_breakpoint, ".skip 5,0x90; " COPY_CALLER RETURN)
		ASM_FUNCTION(passes_to_breakpoint, ".skip 5,0x90; jmp under_breakpoint") ".p2align 4\n.popsection");

TEST(a_guard_that_cannot_be_patched_leaves_a_mark)
{
	char *code = reinterpret_cast<char *>(under_breakpoint);
	tally counted = {};

	mprotect(code - reinterpret_cast<uintptr_t>(code) % getpagesize(), getpagesize(),
		 PROT_READ | PROT_WRITE | PROT_EXEC);
	*code = '\xcc';
	assert_non_null(site_of(count_calls("passes_to_breakpoint", &counted), 0).inexact);
}

TEST(a_table_of_distances_to_functions_is_no_switch)
{
	calls noted = {};

	watch("passes_by_table", &noted);
	assert_int_equal(passes_by_table(1), 3);
	assert_true(noted.returns == 1 && noted.result == 3);
}

TEST(a_case_that_reads_the_caller_is_found_without_an_unwind_table)
{
	calls noted = {};
	void *caller;

	watch("reads_in_a_case", &noted);
	caller = reads_in_a_case(0);
	assert_int_equal(noted.returns, 1);
	assert_ptr_equal(noted.caller, caller);
}
#endif

TEST(calls_with_stubs_and_watched_calls_mix_in_one_chain)
{
	calls outer = {}, inner = {};
	probe_opts opts = handlers(note_entry, note_return, &outer);
	probe *with_stub;
	void *caller;

	from_one_place(passes_to_reader, 1);
	caller = seen_caller;
	opts.call_data_size = sizeof(long);
	with_stub = attach("passes_to_reader", opts);
	assert_false(site_of(with_stub, 0).at_exits);
	for (long round = 1; round <= 2; round++) {
		assert_int_equal(from_one_place(passes_to_reader, 4), 9);
		assert_ptr_equal(seen_caller, caller);
		assert_true(outer.returns == round && outer.argument == 4 && outer.result == 9);
		if (round == 1)
			watch("adds", &inner);
	}
	assert_true(inner.returns == 1 && inner.argument == 8);
	assert_int_equal(info_of(with_stub).missed, 0);
	attach("plain", opts);
	watch("passes_to_plain", &inner);
	assert_true(passes_to_plain(1) == 6 && outer.argument == 2 && inner.argument == 1 && inner.result == 6);
}

TEST(every_case_of_a_switch_and_a_cold_part_return)
{
	long expected[9];
	calls noted = {};

	for (long a = 0; a < 9; a++)
		expected[a] = switches(a);
	become_threaded();
	watch("switches", &noted);
	for (long a = 0; a < 9; a++) {
		assert_int_equal(switches(a), expected[a]);
		assert_true(noted.returns == a + 1 && noted.result == expected[a]);
	}
}

TEST(a_call_that_threw_is_not_ended_by_a_later_one)
{
	calls noted = {};

	watch("passes_to_plain", &noted);
	assert_int_equal(from_one_place(passes_to_plain, -2), 0);
	assert_int_equal(from_one_place(plain, 2), 6);
	assert_int_equal(noted.returns, 0);
	assert_int_equal(from_one_place(passes_to_plain, -2), 0);
	assert_int_equal(from_one_place(passes_to_plain, 2), 9);
	assert_true(noted.entries == 3 && noted.returns == 1 && noted.argument == 2);
}

TEST(a_call_returns_past_those_that_a_jump_left)
{
	static std::jmp_buf back;
	calls noted = {};

	watch("calls_back", &noted);
	calls_back(1, [] {
		if (!setjmp(back))
			calls_back(2, [] { std::longjmp(back, 1); });
	});
	assert_true(noted.entries == 2 && noted.returns == 1 && noted.argument == 1);
}

TEST(coroutines_return_in_any_order)
{
	static ucontext_t home, away;
	static char stack[1 << 17];
	calls noted = {};

	watch("calls_back", &noted);
	getcontext(&away);
	away.uc_stack = {stack, 0, sizeof stack};
	away.uc_link = &home;
	makecontext(
		&away, [] { calls_back(2, [] { swapcontext(&away, &home); }); }, 0);
	calls_back(1, [] { swapcontext(&home, &away); });
	assert_true(noted.returns == 1 && noted.argument == 1);
	swapcontext(&home, &away);
	assert_true(noted.returns == 2 && noted.argument == 2);
}

TEST(a_call_that_began_unseen_gets_no_older_calls_data)
{
	static probe *switched;
	calls noted = {};

	switched = watch("calls_back", &noted);
	for (long a = 1; a <= 3; a++) {
		void (*const steps[])(void) = {[] { probe_disable(switched); }, [] { probe_enable(switched); }, [] {}};

		calls_back(a, steps[a - 1]);
	}
	assert_true(noted.entries == 2 && noted.returns == 1 && noted.argument == 3);
}

TEST(a_call_is_missed_if_its_probe_was_disabled_meanwhile)
{
	static probe *switched;
	calls noted = {};

	switched = watch("calls_back", &noted);
	calls_back(1, [] { probe_disable(switched), probe_enable(switched); });
	assert_int_equal(noted.returns, 0);
	assert_int_equal(info_of(switched).missed, 1);
	calls_back(2, [] {});
	assert_true(noted.returns == 1 && info_of(switched).missed == 1);
}

TEST(a_call_that_began_before_the_attach_is_not_missed)
{
	static probe *attached;
	static calls noted;

	calls_back(1, [] { attached = watch("calls_back", &noted); });
	assert_int_equal(info_of(attached).missed, 0);
	calls_back(2, [] {
		detach(attached);
		attached = watch("calls_back", &noted);
	});
	assert_true(noted.returns == 0 && info_of(attached).missed == 0);
}

/* They outnumber the cells of the table in which they are posted. */
TEST(each_call_that_moves_to_another_thread_is_missed)
{
	enum { DEPTH = 17000 };
	static ucontext_t home, away;
	static char stack[DEPTH * 512];
	static long left = DEPTH;
	static void (*const descend)(void) = [] { left-- ? passes_to_waits(1, descend) : swapcontext(&away, &home); };
	calls noted = {};
	probe *attached = watch("passes_to_waits", &noted);

	getcontext(&away);
	away.uc_stack = {stack, 0, sizeof stack};
	away.uc_link = &home;
	makecontext(&away, descend, 0);
	swapcontext(&home, &away);
	std::thread([] { swapcontext(&home, &away); }).join();
	assert_true(noted.entries == DEPTH && noted.returns == 0);
	assert_int_equal(info_of(attached).missed, DEPTH);
}

TEST(a_call_does_not_depend_on_another_probes_exits)
{
	static probe *other;
	calls outer = {};
	tally inner = {};

	count_calls("waits", &inner);
	other = watch("passes_to_waits", &outer);
	passes_to_waits(1, [] {});
	assert_true(outer.returns == 1 && inner.returns == 1);
	waits(2, [] { probe_disable(other); });
	assert_int_equal(inner.returns, 2);
	probe_enable(other);
	passes_to_waits(3, [] { detach(other); });
	assert_int_equal(inner.returns, 3);
}

TEST(a_guard_works_in_a_muted_thread)
{
	tally counted = {};
	long (*const call)(long) = [](long a) { return waits_and_passes(a, probe_mute); };
	probe *outer;
	void *caller;

	from_one_place(call, 1);
	probe_unmute();
	caller = seen_caller;
	outer = count_calls("waits_and_passes", &counted);
	assert_int_equal(from_one_place(call, 1), 2);
	probe_unmute();
	assert_ptr_equal(seen_caller, caller);
	assert_int_equal(info_of(outer).missed, 1);
}

TEST(a_guard_outlasts_its_probe_while_a_call_is_open)
{
	static probe *outer;
	static void (*step)(void) = [] {};
	long (*const call)(long) = [](long a) { return waits_and_passes(a, step); };
	const char *code = reinterpret_cast<const char *>(adds);
	tally counted = {};
	char original[16];
	void *caller;

	from_one_place(call, 1);
	caller = seen_caller;
	memcpy(original, code, sizeof original);
	for (void (*end)(void) : {+[] { detach(outer); }, +[] { probe_disable(outer); }}) {
		step = end;
		outer = count_calls("waits_and_passes", &counted);
		assert_int_equal(from_one_place(call, 1), 2);
		assert_ptr_equal(seen_caller, caller);
	}
	detach(outer);
	outer = count_calls("waits", &counted);
	waits(1, [] { detach(outer); });
	detach(count_calls("waits_and_passes", &counted));
	assert_memory_equal(code, original, sizeof original);
}

/* A function's first bytes, as they were before any attach. */
class first_bytes
{
	const void *code;
	char original[16];

      public:
	template <typename function> explicit first_bytes(function *start) : code(reinterpret_cast<const void *>(start))
	{
		memcpy(original, code, sizeof original);
	}

	bool are_back() const
	{
		return memcmp(code, original, sizeof original) == 0;
	}
};

static void run_an_operation()
{
	tally counted = {};

	detach(count_calls("plain", &counted));
}

/* It sleeps in libc until it is let go. */
struct sleeper {
	static inline int ends[2];
	static inline std::atomic<bool> is_inside;
	std::thread thread;

	static void sleep()
	{
		char byte;

		is_inside = true;
		sink = read(ends[0], &byte, 1);
	}

	explicit sleeper(void (*work)(void))
	{
		assert_int_equal(pipe(ends), 0);
		is_inside = false;
		thread = std::thread(work);
		while (!is_inside)
			std::this_thread::yield();
	}

	void finish()
	{
		close(ends[1]);
		thread.join();
		close(ends[0]);
	}
};

TEST(only_the_guard_that_an_open_call_can_reach_stays)
{
	static long (*const call)(long) = [](long a) { return waits_and_passes(a, sleeper::sleep); };
	void (*const work)(void) = [] { from_one_place(call, 1); };
	const first_bytes reached(adds), other(drops_one), probed(waits_and_passes);
	tally counted = {};
	probe *all;
	void *caller;

	sleeper(work).finish();
	caller = seen_caller;
	all = count_calls("waits*", &counted);
	sleeper inside(work);
	assert_false(other.are_back());
	detach(all);
	run_an_operation();
	assert_true(probed.are_back() && other.are_back() && !reached.are_back());
	inside.finish();
	assert_ptr_equal(seen_caller, caller);
	run_an_operation();
	assert_true(reached.are_back());
}

TEST(no_guard_stays_for_a_thread_that_sleeps_in_libc)
{
	static std::atomic<bool> is_reading;
	void *libc = dlopen("libc.so.6", RTLD_NOW);
	const first_bytes opens(dlsym(libc, "dlopen")), finds(dlsym(libc, "dlsym")), reads(dlsym(libc, "read"));
	probe_opts opts = handlers([](probe_hit *, void *) { is_reading = true; }, [](probe_hit *, void *) {}, nullptr);
	tally counted = {};
	probe *all = count_calls("libc:*", &counted), *reading = attach("libc:read", opts);
	sleeper inside(sleeper::sleep);

	while (!is_reading)
		std::this_thread::yield();
	assert_false(opens.are_back());
	detach(reading);
	detach(all);
	assert_true(opens.are_back() && finds.are_back() && reads.are_back());
	inside.finish();
}

static __attribute__((noinline)) void overwrite_dead_frames()
{
	volatile char frames[16384];

	for (volatile char &byte : frames)
		byte = 0;
}

TEST(no_guard_stays_for_a_call_that_was_left)
{
	static void (*const leave)(void) = [] {
		from_one_place([](long a) { return waits_and_passes(a, [] { throw 1L; }); }, 1);
		overwrite_dead_frames();
	};
	const first_bytes reached(adds);
	tally counted = {};
	probe *outer;

	if (is_emulated())
		skip_test("qemu-user's /proc/self/mem may show other memory, and then the guard stays");
	outer = count_calls("waits_and_passes", &counted);
	leave();
	assert_true(counted.entries == 1 && counted.returns == 0);
	detach(outer);
	assert_true(reached.are_back());
#ifdef __x86_64__
	outer = count_calls("waits_and_passes", &counted);
	sleeper inside([] { leave(), sleeper::sleep(); });
	detach(outer);
	assert_true(reached.are_back());
	inside.finish();
#endif
}

TEST(a_guard_stays_for_a_suspended_coroutine)
{
	static ucontext_t home, away;
	static char stack[1 << 16];
	static long (*const call)(long) = [](long a) { return waits_and_passes(a, [] { swapcontext(&away, &home); }); };
	static void (*const start)(void) = [] {
		getcontext(&away);
		away.uc_stack = {stack, 0, sizeof stack};
		away.uc_link = &home;
		makecontext(
			&away, [] { from_one_place(call, 1); }, 0);
		swapcontext(&home, &away);
	};
	static void (*const finish)(void) = [] { swapcontext(&home, &away); };
	static tally counted;
	static probe *all;
	static void *caller;

	start();
	finish();
	caller = seen_caller;
	all = count_calls("waits*", &counted);
	start();
	waits(1, [] {}); /* which sets the coroutine's call aside */
	detach(all);
	finish();
	assert_ptr_equal(seen_caller, caller);
}

TEST(exits_come_and_go_while_threads_run)
{
	static std::atomic<long> wrong, returns;
	std::atomic<bool> done{false};
	auto work = [&] {
		for (long a = 1; !done; a++)
			wrong += passes_if_odd(a) != (a & 1 ? 3 * a : a);
	};
	std::thread first(work), second(work);

	for (int cycle = 0; cycle < 40 || !returns; cycle++) {
		probe *attached = watch(
			"passes_if_odd", nullptr,
			[](probe_hit *hit, void *) {
				*static_cast<uint64_t *>(probe_call_data(hit)) = probe_arg(hit, 0);
			},
			[](probe_hit *hit, void *) {
				uint64_t a = *static_cast<uint64_t *>(probe_call_data(hit));

				wrong += probe_retval(hit) != (a & 1 ? 3 * a : a);
				returns++;
			});

		assert_int_equal(probe_disable(attached), 0);
		assert_int_equal(probe_enable(attached), 0);
		usleep(200);
		detach(attached);
	}
	done = true;
	first.join();
	second.join();
	assert_int_equal(wrong, 0);
}

TEST(the_loaders_functions_still_know_their_caller)
{
	void *next = finds_next("who_called"), *library;
	calls noted = {};

	if (dlsym(RTLD_DEFAULT, "__asan_init"))
		skip_test("the sanitizer is dlopen()'s caller");
	assert_ptr_equal(next, who_called);
	watch("libc:dlsym", &noted);
	watch("libc:dlopen", &noted);
	assert_ptr_equal(finds_next("who_called"), next);
	assert_int_equal(noted.result, next);
	library = dlopen("$ORIGIN/fixtures/libcaller-reader.so", RTLD_NOW);
	assert_non_null(library);
	assert_int_equal(noted.result, library);
	assert_int_equal(noted.returns, 2);
}

TEST(a_tail_call_into_code_of_no_known_function_ends_where_that_returns)
{
	calls noted = {};
	probe_opts opts = handlers(note_entry, note_return, &noted);

	opts.call_data_size = sizeof(long);
	assert_true(site_of(attach("passes_to_unnamed", opts), 0).at_exits);
	assert_true(passes_to_unnamed(0) == 0 && noted.returns == 1 && noted.result == 0);
	assert_true(passes_to_unnamed(3) == 9 && noted.returns == 2 && noted.result == 9);
	assert_true(passes_to_unnamed(4) == 104 && noted.returns == 3 && noted.result == 104);
}

TEST(a_call_that_was_left_does_not_end_with_another_in_code_that_they_share)
{
	static tally counted;

	count_calls("passes_to_shared", &counted);
	assert_int_equal(passes_to_shared(0), 7);
	if (!setjmp(left_to))
		passes_to_shared(1);
	assert_int_equal(also_passes_to_shared(0), 7);
	assert_true(counted.entries == 2 && counted.returns == 1);
}

TARGET void *caller_of_unnamed_reader(void)
{
	void *caller = passes_to_unnamed_reader();

	KEEP(caller);
	return caller;
}

TEST(code_of_no_known_function_still_sees_its_caller)
{
	void *caller = caller_of_unnamed_reader();
	tally counted = {};

	count_calls("passes_to_unnamed_reader", &counted);
	assert_ptr_equal(caller_of_unnamed_reader(), caller);
	assert_int_equal(counted.returns, 1);
}

TEST(a_function_whose_exits_cannot_be_found_is_refused)
{
	calls noted = {};

	assert_refused("runs_on", handlers(nullptr, note_return, &noted), ENOTSUP, "runs on into the code");
	assert_refused("passes_to_unnamed_table", handlers(nullptr, note_return, &noted), ENOTSUP,
		       "whose branches cannot all be followed");
	assert_refused("passes_to_shared_reader", handlers(nullptr, note_return, &noted), ENOTSUP,
		       "which other code uses too");
}
