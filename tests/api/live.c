/* Attaching and detaching while other threads run the code. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "glibc_only.h"
#include "many.h"
#include "support.h"

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)

static int stop, started;

static void *hammer(void *block_signals)
{
	sigset_t all;

	sigfillset(&all);
	if (block_signals)
		pthread_sigmask(SIG_BLOCK, &all, NULL);
	__atomic_fetch_add(&started, 1, __ATOMIC_SEQ_CST);
	for (long n = 0; !LOAD(stop); n++)
		assert_true(many_work(n % MANY, n));
	return NULL;
}

static void start_hammers(pthread_t *threads, int count, bool block_signals)
{
	for (int i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, hammer, block_signals ? &stop : NULL);
	while (LOAD(started) < count)
		usleep(100);
}

static void stop_hammers(const pthread_t *threads, int count)
{
	__atomic_store_n(&stop, 1, __ATOMIC_SEQ_CST);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

struct state {
	volatile int attached;
	long hits;
};

static void must_be_attached(struct probe_hit *hit, void *data)
{
	struct state *state = data;

	__atomic_fetch_add(&state->hits, 1, __ATOMIC_RELAXED);
	for (int i = 0; i < 20; i++)
		assert_true(state->attached);
}

static void churn(const char *target, bool block_signals, uint64_t flags, int cycles)
{
	static struct state states[100];
	pthread_t threads[3];

	start_hammers(threads, 3, block_signals);
	for (struct state *state = states; state < states + cycles; state++) {
		struct probe_opts opts = handlers(must_be_attached, must_be_attached, state);
		struct probe *probe;

		state->attached = 1;
		opts.flags = flags;
		probe = attach(target, opts);
		assert_int_equal(info_of(probe).skipped, 0);
		while (!LOAD(state->hits))
			usleep(100);
		detach(probe);
		state->attached = 0;
	}
	stop_hammers(threads, 3);
}

TEST(no_handler_runs_after_detach_though_all_signals_are_blocked)
{
	churn("many_1?", true, PROBE_NO_TRAP, 60);
}

TEST(traps_come_and_go_under_running_threads)
{
	churn("many_1?", false, PROBE_FORCE_TRAP, 15);
}

static void *wait_on(void *gate)
{
	return (void *)(long)poll(gate, 1, 100000);
}

TEST(a_sleeping_thread_is_not_interrupted_or_waited_for)
{
	static struct tally tally;
	struct probe *probe = count_calls("libc:poll", &tally);
	struct pollfd gate = {.events = POLLIN};
	pthread_t thread;
	void *result;
	int ends[2];

	assert_int_equal(pipe(ends), 0);
	gate.fd = ends[0];
	pthread_create(&thread, NULL, wait_on, &gate);
	while (!LOAD(tally.entries))
		usleep(1000);
	usleep(20000);
	detach(probe);
	probe = count_calls("libc:poll", &tally);
	assert_int_equal(write(ends[1], "x", 1), 1);
	pthread_join(thread, &result);
	assert_int_equal((long)result, 1);
	assert_int_equal(tally.returns, 0);
	assert_int_equal(info_of(probe).missed, 0);
}

static int inside, released;

static void linger(struct probe_hit *hit, void *microseconds)
{
	__atomic_store_n(&inside, 1, __ATOMIC_SEQ_CST);
	for (long slept = 0; slept < (long)microseconds && !LOAD(released); slept += 10000)
		usleep(10000);
	__atomic_store_n(&inside, 0, __ATOMIC_SEQ_CST);
}

static void *call_once(void *unused)
{
	return (void *)many_work(3, 1);
}

static struct probe *linger_in_a_handler(pthread_t *thread, long microseconds)
{
	struct probe *probe = attach("many_03", handlers(linger, NULL, (void *)microseconds));

	pthread_create(thread, NULL, call_once, NULL);
	while (!LOAD(inside))
		usleep(100);
	return probe;
}

TEST(detach_waits_for_a_running_handler)
{
	pthread_t thread;

	detach(linger_in_a_handler(&thread, 200000));
	assert_int_equal(inside, 0);
}

TEST(detach_gives_up_on_a_handler_that_blocks)
{
	pthread_t thread;
	struct probe *probe = linger_in_a_handler(&thread, 1000000000);
	void *result;
	int status;

	detach(attach("many_04", handlers(NULL, NULL, NULL)));
	if (!fork())
		_exit(probe_detach(probe) != 0);
	wait(&status);
	assert_int_equal(status, 0);
	assert_int_equal(probe_detach(probe), -ETIMEDOUT);
	assert_true(many_work(3, 1));
	__atomic_store_n(&released, 1, __ATOMIC_SEQ_CST);
	pthread_join(thread, &result);
	assert_non_null(result);
}

static void jump_out(struct probe_hit *hit, void *buffer)
{
	longjmp(buffer, 1);
}

TARGET void call_from_far_below(void)
{
	char room[200000], *kept = room;

	KEEP(kept);
	many_work(3, 1);
	KEEP(kept);
}

TEST(the_main_thread_recovers_from_a_longjmp_out_of_a_deep_handler)
{
	static jmp_buf buffer;
	static struct tally tally;

	attach("many_03", handlers(jump_out, NULL, buffer));
	if (!setjmp(buffer))
		call_from_far_below();
	count_calls("many_04", &tally);
	assert_true(many_work(4, 1));
	assert_int_equal(tally.returns, 1);
}

static void nap(struct probe_hit *hit, void *data)
{
	usleep(10);
}

static void *call_until_stopped(void *unused)
{
	while (!LOAD(stop))
		assert_true(many_work(3, 1));
	return NULL;
}

TEST(detach_is_not_starved_by_another_probes_slow_handler)
{
	pthread_t thread;

	attach("many_03", handlers(nap, NULL, NULL));
	pthread_create(&thread, NULL, call_until_stopped, NULL);
	for (int i = 0; i < 2000; i++)
		detach(attach("many_03", handlers(NULL, NULL, NULL)));
	stop_hammers(&thread, 1);
}

static void *attach_and_detach(void *which)
{
	struct tally tally = {0};

	for (long i = 0; i < 50; i++) {
		struct probe *probe = attach_at(many[(long)which % 2], handlers(tally_entry, tally_return, &tally));

		assert_true(many_work((long)which % 2, i));
		detach(probe);
	}
	assert_true(tally.returns >= 50);
	return NULL;
}

TEST(several_threads_attach_at_once)
{
	pthread_t threads[4];

	for (long i = 0; i < 4; i++)
		pthread_create(&threads[i], NULL, attach_and_detach, (void *)i);
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
}

static void *call_a_thousand_times(void *unused)
{
	for (int i = 0; i < 1000; i++)
		many_work(5, i);
	return NULL;
}

static void run_threads(int rounds)
{
	for (int round = 0; round < rounds; round++) {
		pthread_t threads[4];

		for (int i = 0; i < 4; i++)
			pthread_create(&threads[i], NULL, call_a_thousand_times, NULL);
		for (int i = 0; i < 4; i++)
			pthread_join(threads[i], NULL);
	}
}

TEST(threads_count_exactly_and_leave_no_memory)
{
	struct probe *probe = attach("many_05", handlers(NULL, NULL, NULL));
	long before;

	run_threads(20);
	before = status_kb("RssAnon");
	run_threads(180);
	assert_int_equal(info_of(probe).hits, 800000);
	/* The emulator keeps memory of its own for each thread. */
	assert_true(is_emulated() || status_kb("RssAnon") - before < 256);
}

static void full_tally(struct probe_hit *hit, void *tally)
{
	((struct tally *)tally)->entries += probe_errno(hit) >= 0;
}

static void *call_on_a_small_stack(void *unused)
{
	return (void *)many_work(6, 1);
}

TEST(the_smallest_thread_stack_is_enough)
{
	static struct tally tally;
	pthread_attr_t attributes;
	pthread_t thread;
	void *result;

	attach("many_06", handlers(full_tally, full_tally, &tally));
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, sysconf(_SC_THREAD_STACK_MIN));
	assert_int_equal(pthread_create(&thread, &attributes, call_on_a_small_stack, NULL), 0);
	pthread_join(thread, &result);
	assert_non_null(result);
	assert_int_equal(tally.entries, 2);
}

TEST(all_of_libc_comes_and_goes_under_running_threads)
{
	static struct tally tally;
	pthread_t threads[2];

	start_hammers(threads, 2, true);
	for (int i = 0; i < 2; i++) {
		struct probe *probe = count_calls("libc:*", &tally);
		struct probe_info info = info_of(probe);
		char text[32];

		snprintf(text, sizeof text, "%d %.1f", i, strtod("2.5", NULL));
		assert_string_equal(text + 1, " 2.5");
		assert_true(info.sites > LIBC_FUNCTIONS(1900, 1400) && info.skipped <= 30);
		assert_int_equal(info.trap_sites, 0);
		detach(probe);
	}
	stop_hammers(threads, 2);
	assert_true(tally.returns > 10);
}
