/* Calls that do not simply return, with return probes on every frame; and handlers that do not. */
#include <csignal>
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <string>
#include <sys/wait.h>
#include <ucontext.h>
#include <vector>

#include "support.h"

static tally all;
static int destroyed;
using step = long();

struct Guard {
	~Guard()
	{
		destroyed++;
	}
};

extern "C" {
TARGET long inner(step *action)
{
	Guard guard;
	return action() + 1;
}

TARGET long tail(step *action)
{
	return inner(action);
}

TARGET long outer(step *action)
{
	Guard guard;
	return tail(action) + 1;
}

TARGET void *reads_caller()
{
	return __builtin_return_address(0);
}

TARGET void *tail_calls_reader()
{
	return reads_caller();
}

TARGET void *finds_next(const char *name)
{
	return dlsym(RTLD_NEXT, name);
}

TARGET long pong(long n);

TARGET long ping(long n) // NOLINT(misc-no-recursion)
{
	return n ? pong(n - 1) : 7;
}

TARGET long pong(long n) // NOLINT(misc-no-recursion)
{
	return n ? ping(n - 1) : 8;
}
}

static long nothing()
{
	return 0;
}

static probe *probe_all()
{
	count_calls("tail", &all);
	count_calls("outer", &all);
	return count_calls("inner", &all);
}

static void assert_a_plain_call_works()
{
	long before = all.returns;

	assert_int_equal(outer(nothing), 2);
	assert_int_equal(all.returns - before, 3);
}

TEST(exceptions_cross_probed_frames_and_leave_nothing)
{
	int caught = 0;

	probe_all();
	for (int i = 0; i < 2000; i++) {
		try {
			outer([]() -> long { throw 1; });
		} catch (int one) {
			caught += one;
		}
	}
	assert_int_equal(caught, 2000);
	assert_int_equal(destroyed, 4000);
	assert_int_equal(all.returns, 0);
	assert_a_plain_call_works();
}

static jmp_buf landing;

static void jump_out(int times)
{
	for (volatile int i = 0; i < times; i = i + 1)
		if (!_setjmp(landing))
			outer([]() -> long { _longjmp(landing, 1); });
}

TEST(longjmps_use_no_memory)
{
	long before;

	probe_all();
	assert_a_plain_call_works();
	/* An emulator keeps the code that it translates in huge pages, which count as ours. */
	if (is_emulated()) {
		jump_out(10);
		status_kb("RssAnon");
	}
	before = status_kb("RssAnon");
	jump_out(200000);
	assert_true(status_kb("RssAnon") - before < 2048);
	assert_a_plain_call_works();
}

static std::string names_of(void *const *frames, int count)
{
	std::string names;
	char name[64];

	for (int i = 0; i < count; i++)
		names += std::string(probe_symbolize(static_cast<char *>(frames[i]) - (i > 0), name, sizeof name)
					     ? "?"
					     : name) +
			 " ";
	return names;
}

static void *frames[64];
static int frame_count;

static void take_backtrace(probe_hit *hit, void *data)
{
	frame_count = probe_backtrace(hit, frames, 64);
}

TEST(backtrace_crosses_probed_frames)
{
	probe_all();
	outer([]() -> long { return frame_count = backtrace(frames, 64); });
	assert_non_null(strstr(names_of(frames, frame_count).c_str(), " outer "));
	assert_non_null(strstr(names_of(frames, frame_count).c_str(), " main "));
}

TEST(probe_backtrace_has_the_programs_frames_only)
{
	int lowest = dup(0);

	close(lowest);
	probe_all();
	for (bool at_return : {false, true}) {
		probe *taker = attach("inner", handlers(at_return ? nullptr : take_backtrace,
							at_return ? take_backtrace : nullptr, nullptr));

		assert_int_equal(outer(nothing), 2);
		std::string names = names_of(frames, frame_count);
		assert_int_equal(names.find("inner outer probe_backtrace_has_the_programs_frames_only "), 0);
		assert_non_null(strstr(names.c_str(), " main "));
		detach(taker);
	}
	assert_int_equal(dup(0), lowest);
}

TEST(probe_backtrace_is_safe_inside_malloc)
{
	probe *taker = attach("libc:malloc", handlers(take_backtrace, nullptr, nullptr));
	void *block = malloc(1);

	__asm__ volatile("" : : "r"(block) : "memory");
	assert_int_equal(info_of(taker).missed, 0);
	detach(taker);
	assert_int_equal(names_of(frames, frame_count).find("malloc probe_backtrace_is_safe_inside_malloc "), 0);
	free(block);
}

TEST(cancellation_runs_destructors)
{
	pthread_t thread;
	void *result;

	probe_all();
	pthread_create(
		&thread, nullptr,
		[](void *) {
			return reinterpret_cast<void *>(outer([]() -> long {
				pthread_cancel(pthread_self());
				return pause();
			}));
		},
		nullptr);
	pthread_join(thread, &result);
	assert_ptr_equal(result, PTHREAD_CANCELED);
	assert_int_equal(destroyed, 2);
}

enum { FIBERS = 50 };
static ucontext_t scheduler, fibers[FIBERS];
static long running, fiber_results[FIBERS], mismatches;

static void fiber()
{
	long me = running;

	fiber_results[me] = outer([]() -> long {
		long self = running;

		swapcontext(&fibers[self], &scheduler);
		return self;
	});
}

static void resume(long which)
{
	running = which;
	swapcontext(&scheduler, &fibers[which]);
}

/* Apart, since compilers fear for the variables of any function that calls getcontext(). */
static void init_context(ucontext_t *context)
{
	getcontext(context);
}

static void start_fibers(std::vector<char> &stacks)
{
	for (long i = 0; i < FIBERS; i++) {
		long which = i * 7 % FIBERS;

		init_context(&fibers[which]);
		fibers[which].uc_stack = {&stacks[which * (stacks.size() / FIBERS)], 0, stacks.size() / FIBERS};
		fibers[which].uc_link = &scheduler;
		makecontext(&fibers[which], fiber, 0);
		resume(which);
	}
}

TEST(coroutines_return_in_any_order_with_their_call_data)
{
	std::vector<char> stacks(FIBERS << 17);
	probe_opts opts = handlers(
		[](probe_hit *hit, void *) { *static_cast<long *>(probe_call_data(hit)) = running; },
		[](probe_hit *hit, void *) { mismatches += *static_cast<long *>(probe_call_data(hit)) != running; },
		nullptr);

	opts.call_data_size = sizeof(long);
	attach("tail", opts);
	probe_all();
	start_fibers(stacks);
	for (long i = 0; i < FIBERS; i++)
		resume(i * 11 % FIBERS);
	for (long i = 0; i < FIBERS; i++)
		assert_int_equal(fiber_results[i], i + 2);
	assert_int_equal(all.returns, 3 * FIBERS);
	assert_int_equal(mismatches, 0);
}

extern "C" TARGET long yields_second(long n)
{
	swapcontext(&fibers[0], &scheduler);
	return n + 1;
}

extern "C" TARGET long yields_first(long n)
{
	swapcontext(&fibers[0], &scheduler);
	return yields_second(n);
}

extern "C" TARGET void between_resumes()
{
}

TEST(a_coroutine_may_yield_on_both_sides_of_a_tail_call)
{
	std::vector<char> stack(1 << 17);
	static tally yields;

	count_calls("yields_*", &yields);
	count_calls("between_resumes", &all);
	getcontext(&fibers[0]);
	fibers[0].uc_stack = {stack.data(), 0, stack.size()};
	fibers[0].uc_link = &scheduler;
	makecontext(
		&fibers[0], [] { yields_first(0); }, 0);
	for (int i = 0; i < 3; i++) {
		resume(0);
		between_resumes();
	}
	assert_int_equal(yields.returns, 2);
}

TEST(a_coroutine_that_moves_to_another_thread_returns_and_is_missed)
{
	std::vector<char> stacks(FIBERS << 17);
	probe *innermost = probe_all();
	pthread_t thread;

	start_fibers(stacks);
	pthread_create(
		&thread, nullptr, [](void *) -> void * { return resume(3), nullptr; }, nullptr);
	pthread_join(thread, nullptr);
	assert_int_equal(fiber_results[3], 5);
	assert_int_equal(info_of(innermost).missed, 1);
}

TEST(fork_returns_in_both_processes)
{
	int status;

	probe_all();
	if (outer([]() -> long { return fork(); }) == 2)
		_exit(all.returns == 3 ? 0 : 1);
	wait(&status);
	assert_int_equal(status, 0);
	assert_int_equal(all.returns, 3);
}

TEST(a_signal_runs_on_a_stack_above_ours)
{
	char above[1 << 17];
	stack_t stack = {above, 0, sizeof above};
	struct sigaction action = {};

	action.sa_handler = [](int) { outer(nothing); };
	action.sa_flags = SA_ONSTACK;
	sigaltstack(&stack, nullptr);
	sigaction(SIGUSR1, &action, nullptr);
	probe_all();
	assert_int_equal(outer([]() -> long { return raise(SIGUSR1); }), 2);
	assert_int_equal(all.returns, 6);
}

TEST(endless_tail_calls_return_once_for_each_function)
{
	probe *both = count_calls("p[io]ng", &all);

	assert_int_equal(ping(100001), 8);
	assert_int_equal(all.entries, 100002);
	assert_int_equal(all.returns, 2);
	assert_int_equal(info_of(both).missed, 0);
	assert_non_null(strstr(site_of(both, 0).inexact ?: "", "a cycle of tail calls"));
}

TEST(functions_that_read_their_caller_are_guarded_and_those_that_return_twice_refused)
{
	void *next = finds_next("probe_attach");
	char name[80];

	for (const char *target : {"libc:_setjmp", "libc:vfork"})
		assert_refused(target, handlers(nullptr, tally_return, &all), ENOTSUP, "entry probe");
	assert_at_exits("reads_caller", true);
	count_calls("tail_calls_reader", &all);
	count_calls("finds_next", &all);
	assert_int_equal(probe_symbolize(tail_calls_reader(), name, sizeof name), 0);
	assert_non_null(next);
	assert_ptr_equal(finds_next("probe_attach"), next);
	assert_int_equal(all.entries, 2);
	assert_int_equal(all.returns, 2);
}

TEST(an_exception_may_leave_a_handler)
{
	probe_handler *throws = [](probe_hit *, void *) { throw 5; };
	probe_handler *const kinds[][2] = {{throws, nullptr}, {throws, throws}, {nullptr, throws}};

	for (const auto &kind : kinds) {
		probe *thrower = attach("tail", handlers(kind[0], kind[1], nullptr));
		int caught = 0;

		destroyed = 0;
		for (int i = 0; i < 3; i++) {
			try {
				outer(nothing);
			} catch (int five) {
				caught += five;
			}
		}
		assert_int_equal(caught, 15);
		assert_int_equal(destroyed, kind[0] ? 3 : 6);
		detach(thrower);
	}
}

TEST(a_thread_recovers_from_a_longjmp_out_of_a_handler)
{
	probe *jumper = attach(
		"tail", handlers([](probe_hit *, void *) { _longjmp(landing, ++all.entries > 0); }, nullptr, nullptr));

	for (volatile int i = 0; i < 3; i = i + 1)
		if (!_setjmp(landing))
			outer(nothing);
	assert_int_equal(all.entries, 3);
	detach(jumper);
	probe_all();
	assert_a_plain_call_works();
}

TEST(detach_does_not_wait_for_a_thread_that_died_in_a_handler)
{
	probe *killer = attach("tail", handlers([](probe_hit *, void *) { pthread_exit(nullptr); }, nullptr, nullptr));
	pthread_t thread;

	pthread_create(
		&thread, nullptr, [](void *) { return reinterpret_cast<void *>(outer(nothing)); }, nullptr);
	pthread_join(thread, nullptr);
	assert_int_equal(destroyed, 1);
	detach(killer);
}

namespace space
{
struct Widget {
	TARGET static int draw(int n)
	{
		return n + 1;
	}
	TARGET static int draw(const char *text)
	{
		return *text;
	}
	TARGET int operator*(int n) const
	{
		return 3 * n;
	}
};

template <class T> TARGET T twice(T n)
{
	return n + n;
}
} // namespace space

TEST(demangled_names_mean_every_overload)
{
	probe *overloads = count_calls("space::Widget::draw", &all);

	assert_int_equal(info_of(overloads).sites, 2);
	assert_string_equal(site_of(overloads, 0).name, "space::Widget::draw");
	assert_int_equal(info_of(count_calls("_ZN5space6Widget4drawEi", &all)).sites, 1);
	assert_int_equal(info_of(count_calls("space::Widget::operator\\*", &all)).sites, 1);
	assert_int_equal(info_of(count_calls("space::twice", &all)).sites, 2);
	assert_int_equal(info_of(count_calls("space::*", &all)).sites, 5);
	assert_int_equal(space::Widget::draw(1) + space::Widget::draw("a") + space::Widget() * 2 + space::twice(1) +
				 space::twice(2L),
			 111);
	assert_int_equal(all.returns, 11);
}
