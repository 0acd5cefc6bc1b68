/* While we hold SIGTRAP, the program's own handler and masks keep working. */
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "support.h"

static struct tally tally;
static volatile int own_traps;

TARGET long trapped(long n)
{
	return n + 1;
}

static struct probe_opts forced(void)
{
	return (struct probe_opts)PROBE_OPTS(.on_entry = tally_entry, .data = &tally, .flags = PROBE_FORCE_TRAP);
}

static void own_handler(int signal)
{
	own_traps = (int)trapped(own_traps);
}

static void set_blocked(int how)
{
	sigset_t all;

	sigfillset(&all);
	assert_int_equal(sigprocmask(how, &all, NULL), 0);
}

static bool is_blocked(void)
{
	sigset_t now;

	sigprocmask(SIG_BLOCK, NULL, &now);
	return sigismember(&now, SIGTRAP);
}

TEST(the_programs_handler_is_chained_whenever_it_is_set)
{
	struct sigaction seen;
	struct probe *probe;

	signal(SIGTRAP, SIG_IGN);
	probe = attach("trapped", forced());
	raise(SIGTRAP);
	assert_ptr_equal(signal(SIGTRAP, own_handler), SIG_IGN);
	raise(SIGTRAP);
	assert_int_equal(own_traps, 1);
	assert_int_equal(tally.entries, 1);
	detach(probe);
	sigaction(SIGTRAP, NULL, &seen);
	assert_ptr_equal(seen.sa_handler, own_handler);
	raise(SIGTRAP);
	assert_int_equal(own_traps, 2);
}

TEST(blocking_sigtrap_later_seems_to_work)
{
	struct probe *probe = attach("trapped", forced());

	signal(SIGTRAP, own_handler);
	set_blocked(SIG_BLOCK);
	assert_true(is_blocked());
	assert_int_equal(trapped(1), 2);
	raise(SIGTRAP);
	assert_int_equal(own_traps, 0);
	set_blocked(SIG_UNBLOCK);
	assert_int_equal(own_traps, 1);
	set_blocked(SIG_BLOCK);
	detach(probe);
	assert_true(is_blocked());
}

TEST(a_blocked_sigtrap_is_pending_and_can_be_waited_for)
{
	sigset_t set;
	int taken = 0;

	attach("trapped", forced());
	signal(SIGTRAP, own_handler);
	set_blocked(SIG_BLOCK);
	raise(SIGTRAP);
	assert_int_equal(sigpending(&set), 0);
	assert_true(sigismember(&set, SIGTRAP));
	assert_int_equal(sigwait(&set, &taken), 0);
	assert_int_equal(taken, SIGTRAP);
	raise(SIGTRAP);
	assert_int_equal(own_traps, 0);
	sigemptyset(&set);
	assert_int_equal(sigsuspend(&set), -1);
	assert_int_equal(errno, EINTR);
	assert_int_equal(own_traps, 1);
	assert_true(is_blocked());
}

static void *hit_and_see_mask(void *unused)
{
	return (void *)trapped(is_blocked());
}

static bool thread_starts_blocked(const pthread_attr_t *attributes)
{
	pthread_t thread;
	void *result;

	assert_int_equal(pthread_create(&thread, attributes, hit_and_see_mask, NULL), 0);
	pthread_join(thread, &result);
	return (long)result == 2;
}

TEST(a_new_thread_has_the_mask_that_it_was_given)
{
	pthread_attr_t blocks_all, blocks_none;
	struct probe *probe;
	uint8_t original[16];
	sigset_t set;

	memcpy(original, (void *)pthread_sigmask, sizeof original);
	pthread_attr_init(&blocks_all);
	pthread_attr_init(&blocks_none);
	sigfillset(&set);
	pthread_attr_setsigmask_np(&blocks_all, &set);
	sigemptyset(&set);
	pthread_attr_setsigmask_np(&blocks_none, &set);
	probe = attach("trapped", forced());
	assert_false(thread_starts_blocked(NULL));
	assert_true(thread_starts_blocked(&blocks_all));
	set_blocked(SIG_BLOCK);
	assert_true(thread_starts_blocked(NULL));
	assert_false(thread_starts_blocked(&blocks_none));
	assert_int_equal(tally.entries, 4);
	detach(probe);
	assert_memory_equal(original, (void *)pthread_sigmask, sizeof original);
}

static void hit_once(void)
{
	trapped(0);
}

TEST(a_trap_works_in_a_context_that_blocks_everything)
{
	static char stack[1 << 17];
	ucontext_t context, back;

	getcontext(&context);
	context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
	context.uc_link = &back;
	sigfillset(&context.uc_sigmask);
	makecontext(&context, hit_once, 0);
	attach("trapped", forced());
	assert_int_equal(swapcontext(&back, &context), 0);
	assert_int_equal(tally.entries, 1);
}

TEST(a_trap_works_in_a_handler_that_blocks_everything)
{
	struct sigaction action = {.sa_handler = own_handler}, seen;

	sigfillset(&action.sa_mask);
	sigaction(SIGUSR1, &action, NULL);
	attach("trapped", forced());
	sigaction(SIGUSR2, &action, NULL);
	raise(SIGUSR1);
	raise(SIGUSR2);
	assert_int_equal(tally.entries, 2);
	sigaction(SIGUSR1, NULL, &seen);
	assert_true(sigismember(&seen.sa_mask, SIGTRAP));
}

TEST(an_unhandled_sigtrap_still_kills)
{
	int status;

	attach("trapped", forced());
	if (!fork())
		_exit(raise(SIGTRAP));
	wait(&status);
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGTRAP);
}

TEST(a_trap_is_refused_where_it_could_kill)
{
	assert_refused("libc:execve", forced(), ENOTSUP, "signals blocked");
	set_blocked(SIG_BLOCK);
	assert_refused("trapped", forced(), ENOTSUP, "blocks SIGTRAP");
	become_threaded();
	set_blocked(SIG_UNBLOCK);
	assert_refused("trapped", forced(), ENOTSUP, "blocks SIGTRAP");
}

static void *in_thread(void *unused)
{
	free(strdup("text"));
	return NULL;
}

TEST(libc_survives_traps_on_all_that_may_have_one)
{
	struct probe *probe = attach("libc:*", forced());
	pthread_attr_t detached;
	pthread_t thread;

	assert_true(info_of(probe).trap_sites > 1000);
	assert_int_equal(WEXITSTATUS(system("exit 3")), 3); /* NOLINT(cert-env33-c) */
	pthread_create(&thread, NULL, in_thread, NULL);
	pthread_join(thread, NULL);
	pthread_attr_init(&detached);
	pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
	pthread_create(&thread, &detached, in_thread, NULL);
	usleep(50000);
	assert_true(tally.entries > 5);
	detach(probe);
}
