/* While we hold SIGTRAP, the program's own handler and masks keep working. */
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>

#include "glibc_only.h"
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

static volatile bool blocked_in_handler, blocked_in_context;
static volatile int traps_in_handler;

static void set_handler(int signal, void (*handler)(int, siginfo_t *, void *), bool blocks_all)
{
	struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO};

	if (blocks_all)
		sigfillset(&action.sa_mask);
	assert_int_equal(sigaction(signal, &action, NULL), 0);
}

static void flip_own_mask(int signal, siginfo_t *info, void *context)
{
	set_blocked(is_blocked() ? SIG_UNBLOCK : SIG_BLOCK);
	trapped(0);
}

static void flip_saved_mask(int signal, siginfo_t *info, void *context)
{
	sigset_t *saved = &((ucontext_t *)context)->uc_sigmask;

	blocked_in_context = sigismember(saved, SIGTRAP);
	(blocked_in_context ? sigdelset : sigaddset)(saved, SIGTRAP);
}

static void set_trap_blocked(int how)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGTRAP);
	assert_int_equal(sigprocmask(how, &set, NULL), 0);
}

/* What the kernel does with no probe is what has to hold with one. */
static void check_alike_under_traps(void (*check)(void))
{
	struct probe *probe;

	check();
	probe = attach("trapped", forced());
	check();
	assert_true(tally.entries > 0);
	detach(probe);
	check();
}

static void check_handler_returns(void)
{
	for (int round = 0; round < 2; round++) {
		raise(SIGUSR1);
		assert_int_equal(is_blocked(), round);
		raise(SIGUSR2);
		assert_int_equal(blocked_in_context, round);
		assert_int_equal(is_blocked(), !round);
		trapped(0);
	}
}

TEST(a_handlers_return_brings_back_the_mask_in_its_context)
{
	set_handler(SIGUSR1, flip_own_mask, false);
	set_handler(SIGUSR2, flip_saved_mask, false);
	check_alike_under_traps(check_handler_returns);
}

static void raise_sigtrap(int signal, siginfo_t *info, void *context)
{
	blocked_in_handler = is_blocked();
	raise(SIGTRAP);
	traps_in_handler = own_traps;
}

static void check_handler_masks(void)
{
	for (int blocks_all = 0; blocks_all < 2; blocks_all++) {
		own_traps = 0;
		set_handler(SIGUSR1, raise_sigtrap, blocks_all);
		raise(SIGUSR1);
		assert_int_equal(blocked_in_handler, blocks_all);
		assert_int_equal(traps_in_handler, !blocks_all);
		assert_int_equal(own_traps, 1);
	}
}

TEST(a_handlers_mask_holds_sigtrap_back_until_it_returns)
{
	signal(SIGTRAP, own_handler);
	check_alike_under_traps(check_handler_masks);
}

static ucontext_t outside, inside;

static void note_mask_for_ever(void)
{
	for (;;) {
		blocked_in_context = is_blocked();
		trapped(0);
		swapcontext(&inside, &outside);
	}
}

static void switch_away(int signal, siginfo_t *info, void *context)
{
	swapcontext(&outside, &inside);
	blocked_in_handler = is_blocked();
}

static void check_contexts(void)
{
	static char stack[1 << 17];

	for (int in = 0; in < 2; in++) {
		set_trap_blocked(in ? SIG_BLOCK : SIG_UNBLOCK);
		getcontext(&inside);
		inside.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
		makecontext(&inside, note_mask_for_ever, 0);
		for (int out = 2; out--;) {
			set_trap_blocked(out ? SIG_BLOCK : SIG_UNBLOCK);
			swapcontext(&outside, &inside);
			assert_int_equal(blocked_in_context, in);
			assert_int_equal(is_blocked(), out);
		}
		raise(SIGUSR1);
		assert_int_equal(blocked_in_context, in);
		assert_true(blocked_in_handler && !is_blocked());
	}
}

TEST(each_context_has_its_own_mask)
{
	set_handler(SIGUSR1, switch_away, true);
	check_alike_under_traps(check_contexts);
}

TEST(a_context_that_cannot_show_a_blocked_sigtrap_is_a_hazard)
{
	struct probe *probe = attach("trapped", forced());

	getcontext(&inside);
	assert_null(info_of(probe).hazard);
	set_trap_blocked(SIG_BLOCK);
	getcontext(&inside);
	assert_int_equal(!info_of(probe).hazard, sigismember(&inside.uc_sigmask, SIGTRAP));
}

static void check_spawn(void)
{
	posix_spawnattr_t blocks_none;
	pid_t child;

	posix_spawnattr_init(&blocks_none);
	posix_spawnattr_setflags(&blocks_none, POSIX_SPAWN_SETSIGMASK);
	set_trap_blocked(SIG_BLOCK);
	if (posix_spawn(&child, "/bin/true", NULL, &blocks_none, (char *[]){"true", NULL}, environ) == 0)
		waitpid(child, NULL, 0);
	assert_true(is_blocked());
	trapped(0);
	set_trap_blocked(SIG_UNBLOCK);
}

TEST(a_spawned_child_leaves_its_parents_mask_alone)
{
	check_alike_under_traps(check_spawn);
}

static void block_all(void)
{
	set_blocked(SIG_BLOCK);
}

static void unblock_all(void)
{
	set_blocked(SIG_UNBLOCK);
}

static void leave_at_once(int signal, siginfo_t *info, void *context)
{
	_exit(0);
}

static void assert_succeeds(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static void check_children(void)
{
	pid_t child = fork();

	if (!child)
		_exit(is_blocked());
	assert_succeeds(child);
	child = vfork();
	if (!child)
		_exit(kill(getpid(), SIGUSR1) + 1); /* NOLINT(clang-analyzer-unix.Vfork) */
	assert_succeeds(child);
	assert_false(is_blocked());
	trapped(0);
}

TEST(a_forked_child_has_its_own_mask_from_the_start)
{
	pthread_atfork(block_all, unblock_all, unblock_all);
	set_handler(SIGUSR1, leave_at_once, true);
	check_alike_under_traps(check_children);
}

TEST(a_child_of_a_bare_fork_can_unblock_sigtrap)
{
	pid_t child;

	if (is_emulated())
		skip_test("the emulator ignores MADV_WIPEONFORK");
	attach("trapped", forced());
	block_all();
	child = _Fork();
	if (!child) {
		unblock_all();
		_exit(is_blocked());
	}
	assert_succeeds(child);
}

static void check_vfork(void)
{
	for (int was_blocked = 0; was_blocked < 2; was_blocked++) {
		pid_t child;

		set_trap_blocked(was_blocked ? SIG_BLOCK : SIG_UNBLOCK);
		own_traps = 0;
		child = vfork();
		/* NOLINTBEGIN(clang-analyzer-unix.Vfork) */
		if (!child) {
			signal(SIGTRAP, own_handler);
			set_trap_blocked(SIG_BLOCK);
			kill(getpid(), SIGTRAP);
			if (!is_blocked() || own_traps)
				_exit(1);
			set_trap_blocked(SIG_UNBLOCK);
			_exit(is_blocked() || own_traps != 1);
		}
		/* NOLINTEND(clang-analyzer-unix.Vfork) */
		assert_succeeds(child);
		assert_int_equal(is_blocked(), was_blocked);
		assert_ptr_equal(signal(SIGTRAP, SIG_DFL), SIG_DFL);
	}
	set_trap_blocked(SIG_UNBLOCK);
	trapped(0);
}

TEST(a_child_of_vfork_has_its_own_mask_and_action)
{
	if (is_emulated())
		skip_test("the emulator makes a vfork() a fork()");
	check_alike_under_traps(check_vfork);
}

/* A command that looks at its own status. A set that ends in 10 has SIGTRAP, and no other signal below 9. */
#define HAS_LINE(line)                                        \
	(char *[])                                            \
	{                                                     \
		"grep", "-q", line, "/proc/self/status", NULL \
	}

static void check_exec(void)
{
	pid_t child = fork();

	if (!child) {
		set_trap_blocked(SIG_BLOCK);
		raise(SIGTRAP);
		execv("/no such file", (char *[]){"", NULL});
		trapped(0);
		_exit(execvp("grep", HAS_LINE("^SigPnd:.*10$")));
	}
	assert_succeeds(child);
	child = fork();
	if (!child) {
		for (int number = 1; number < 9; number++)
			signal(number, number == SIGTRAP ? SIG_IGN : SIG_DFL);
		execv("/no such file", (char *[]){"", NULL});
		trapped(0);
		_exit(execvp("grep", HAS_LINE("^SigIgn:.*10$")));
	}
	assert_succeeds(child);
	set_trap_blocked(SIG_BLOCK);
	assert_int_equal(posix_spawnp(&child, "grep", NULL, NULL, HAS_LINE("^SigBlk:.*10$"), environ), 0);
	assert_succeeds(child);
	set_trap_blocked(SIG_UNBLOCK);
	trapped(0);
}

TEST(the_next_program_inherits_a_blocked_pending_or_ignored_sigtrap)
{
	NEEDS_GLIBC("a posix_spawn() that restores the mask by itself");
	if (is_emulated())
		skip_test("the emulator runs no other program");
	check_alike_under_traps(check_exec);
}

static void check_spawn_ignoring(void)
{
	posix_spawnattr_t resets;
	sigset_t set;
	pid_t child;

	sigemptyset(&set);
	sigaddset(&set, SIGTRAP);
	posix_spawnattr_init(&resets);
	posix_spawnattr_setflags(&resets, POSIX_SPAWN_SETSIGDEF);
	posix_spawnattr_setsigdefault(&resets, &set);
	assert_int_equal(posix_spawnp(&child, "grep", NULL, &resets, HAS_LINE("^SigIgn:.*00$"), environ), 0);
	assert_succeeds(child);
	assert_int_equal(posix_spawnp(&child, "grep", NULL, NULL, HAS_LINE("^SigIgn:.*10$"), environ), 0);
	assert_succeeds(child);
	trapped(0);
}

TEST(a_spawned_program_inherits_an_ignored_sigtrap_unless_it_is_reset)
{
	if (is_emulated())
		skip_test("the emulator runs no other program");
	for (int number = 1; number < 9; number++)
		signal(number, number == SIGTRAP ? SIG_IGN : SIG_DFL);
	check_alike_under_traps(check_spawn_ignoring);
}

TEST(an_ignored_sigtrap_is_a_hazard)
{
	struct probe *probe = attach("trapped", forced());

	assert_null(info_of(probe).hazard);
	signal(SIGTRAP, SIG_IGN);
	assert_non_null(strstr(info_of(probe).hazard ?: "", "beside other threads"));
}

static volatile bool racing;

static void *ignore_and_restore(void *unused)
{
	while (racing) {
		struct sigaction before;

		sigaction(SIGUSR1, &(struct sigaction){.sa_handler = SIG_IGN}, &before);
		sigaction(SIGUSR1, &before, NULL);
	}
	return NULL;
}

TEST(an_action_that_is_set_while_traps_come_and_go_is_not_lost)
{
	time_t end = time(NULL) + 2;
	pthread_t thread;

	if (is_emulated())
		skip_test("the emulator blocks all signals in sigaction(), so traps are refused");
	signal(SIGUSR1, own_handler);
	for (int round = 1; round == 1 || time(NULL) < end; round++) {
		racing = true;
		assert_int_equal(pthread_create(&thread, NULL, ignore_and_restore, NULL), 0);
		detach(attach("trapped", forced()));
		racing = false;
		pthread_join(thread, NULL);
		raise(SIGUSR1);
		assert_int_equal(own_traps, round);
	}
}

static void assert_action(int signal, void (*handler)(int), bool blocks_trap)
{
	struct sigaction seen;

	assert_int_equal(sigaction(signal, NULL, &seen), 0);
	assert_ptr_equal(seen.sa_handler, handler);
	assert_int_equal(seen.sa_flags & (SA_SIGINFO | SA_RESTART), SA_RESTART);
	assert_int_equal(sigismember(&seen.sa_mask, SIGTRAP), blocks_trap);
}

TEST(actions_read_as_they_were_set_during_traps_and_after)
{
	struct sigaction once = {.sa_handler = own_handler, .sa_flags = SA_RESETHAND | SA_RESTART};
	struct probe *probe;

	sigfillset(&once.sa_mask);
	signal(SIGHUP, own_handler);
	probe = attach("trapped", forced());
	sigaction(SIGUSR1, &once, NULL);
	sigaction(SIGUSR2, &once, NULL);
	raise(SIGUSR2);
	for (int round = 0; round < 2; round++) {
		assert_action(SIGHUP, own_handler, false);
		assert_action(SIGUSR1, own_handler, true);
		assert_action(SIGUSR2, SIG_DFL, true);
		if (!round)
			detach(probe);
	}
}

TEST(any_number_of_handlers_keep_their_masks)
{
	struct sigaction action = {.sa_flags = SA_RESTART};

	sigfillset(&action.sa_mask);
	attach("trapped", forced());
	for (uintptr_t i = 0; i <= 100; i++) {
		action.sa_handler = i < 100 ? (void (*)(int))(4096 + 16 * i) : own_handler;
		assert_int_equal(sigaction(SIGUSR1, &action, NULL), 0);
		assert_action(SIGUSR1, action.sa_handler, true);
	}
	raise(SIGUSR1);
	assert_int_equal(own_traps, 1);
	assert_int_equal(tally.entries, 1);
	signal(SIGTRAP, own_handler);
	set_handler(SIGUSR2, flip_saved_mask, false);
	check_handler_masks();
	set_handler(SIGUSR1, flip_own_mask, false);
	check_handler_returns();
}

static void *frames[32];
static int frame_count;

static void take_backtrace(struct probe_hit *hit, void *data)
{
	frame_count = probe_backtrace(hit, frames, 32);
}

TEST(a_backtrace_from_a_signal_handler_is_the_same_under_traps)
{
	int counts[2];

	signal(SIGUSR1, own_handler);
	for (int round = 0; round < 2; round++) {
		struct probe_opts opts = PROBE_OPTS(.on_entry = take_backtrace, .flags = round ? PROBE_FORCE_TRAP : 0);
		struct probe *probe = attach("trapped", opts);

		raise(SIGUSR1);
		counts[round] = frame_count;
		detach(probe);
	}
	assert_true(counts[0] > 2);
	assert_int_equal(counts[1], counts[0]);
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

	assert_true(info_of(probe).trap_sites > LIBC_FUNCTIONS(1000, 500));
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
