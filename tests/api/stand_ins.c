/* The program may replace the functions for which the library has stand-ins, and both go on working. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "glibc_only.h"
#include "support.h"
#include "sys.h"

#define FRAMES 32

static int (*real)(long, long, long);
static volatile int calls;

static int counted(long a, long b, long c)
{
	calls++;
	return real(a, b, c);
}

static struct probe *replace(const char *name)
{
	struct probe *probe;

	assert_int_equal(probe_replace(name, counted, (void **)&real, &probe), 0);
	calls = 0;
	return probe;
}

static void on_signal(int signal)
{
}

TARGET int plain(void)
{
	return 1;
}

TARGET int depth(void)
{
	void *frames[FRAMES];

	return backtrace(frames, FRAMES);
}

static int count_object(struct dl_phdr_info *info, size_t size, void *count)
{
	++*(int *)count;
	return 0;
}

TEST(sigaction_is_replaced_and_traps_go_on)
{
	struct tally tally = {0};
	struct probe *probe = replace("libc:sigaction");
	struct sigaction now;

	attach("plain",
	       (struct probe_opts)PROBE_OPTS(.on_entry = tally_entry, .data = &tally, .flags = PROBE_FORCE_TRAP));
	calls = 0;
	assert_int_equal(sigaction(SIGTRAP, &(struct sigaction){.sa_handler = on_signal}, NULL), 0);
	assert_int_equal(calls, 1);
	detach(probe);
	calls = 0;
	assert_int_equal(plain() + tally.entries, 2);
	assert_int_equal(real(SIGTRAP, 0, (long)&now), 0);
	assert_ptr_equal(now.sa_handler, on_signal);
	assert_int_equal(calls, 0);
}

TEST(backtrace_is_replaced_and_still_hides_return_stubs)
{
	struct tally tally = {0};
	int before;

	NEEDS_GLIBC("backtrace()");
	replace("libc:backtrace");
	before = depth();
	count_calls("depth", &tally);
	assert_int_equal(depth(), before);
	assert_true(calls == 2 && tally.returns == 1);
}

TEST(the_loaders_lookups_are_replaced)
{
	struct probe *probe = replace("libc:dl_iterate_phdr");
	struct dl_find_object found;
	int objects = 0;

	dl_iterate_phdr(count_object, &objects);
	assert_true(calls == 1 && objects > 2);
	detach(probe);
	NEEDS_GLIBC("_dl_find_object()");
	replace("libc:_dl_find_object");
	assert_int_equal(_dl_find_object(plain, &found), 0);
	assert_int_equal(calls, 1);
}

static int lists_nothing(void *visit, void *context)
{
	return 0;
}

TEST(the_library_works_while_dl_iterate_phdr_lists_nothing)
{
	struct tally tally = {0};
	struct probe *probe;
	int objects = 0;

	assert_int_equal(probe_replace("libc:dl_iterate_phdr", lists_nothing, NULL, &probe), 0);
	count_calls("plain", &tally);
	assert_int_equal(plain() + tally.returns, 2);
	detach(probe);
	dl_iterate_phdr(count_object, &objects);
	assert_true(objects > 2);
}

TEST(a_second_replacement_is_refused)
{
	struct probe *second;

	NEEDS_GLIBC("backtrace()");
	replace("libc:backtrace");
	assert_int_equal(probe_replace("libc:backtrace", plain, NULL, &second), -ENOTSUP);
}

static int call_plain(void *unused)
{
	for (int i = 0; i < 100000; i++)
		plain();
	return 0;
}

static int sleep_for_ever(void *unused)
{
	for (;;)
		syscall(SYS_ppoll, 0, 0, 0, 0, 0);
	return 0;
}

static void check_clone_before_the_attach(int flags)
{
	static _Alignas(16) char stack[1 << 18];
	struct tally tally = {0};
	struct probe *probe;
	pid_t child;

	if (is_emulated())
		skip_test("qemu-user has no such clone");
	child = clone(sleep_for_ever, stack + sizeof stack, flags, NULL);
	assert_true(child > 0);
	probe = count_calls("plain", &tally);
	plain();
	if (!(flags & CLONE_THREAD))
		kill(child, SIGKILL);
	assert_int_equal(info_of(probe).missed, !!(flags & CLONE_VM));
	assert_int_equal(tally.returns, !(flags & CLONE_VM));
}

TEST(returns_are_missed_beside_an_earlier_thread_on_the_same_storage)
{
	check_clone_before_the_attach(CLONE_VM | CLONE_SIGHAND | CLONE_THREAD);
}

TEST(returns_are_missed_beside_an_earlier_process_on_the_same_storage)
{
	check_clone_before_the_attach(CLONE_VM | SIGCHLD);
}

TEST(returns_are_seen_beside_an_earlier_clone_with_its_own_memory)
{
	check_clone_before_the_attach(SIGCHLD);
}

static void *sleep_in_thread(void *unused)
{
	sleep_for_ever(unused);
	return NULL;
}

TEST(returns_are_seen_beside_ordinary_threads)
{
	struct tally tally = {0};
	pthread_t thread;

	for (int i = 0; i < 3; i++)
		assert_int_equal(pthread_create(&thread, NULL, sleep_in_thread, NULL), 0);
	count_calls("plain", &tally);
	plain();
	assert_int_equal(tally.returns, 1);
}

/* It is never called. */
TARGET long clone_by_instruction(long flags)
{
	return arch_syscall(SYS_clone, flags, 0, 0, 0, 0, 0);
}

TEST(an_instruction_that_may_clone_is_a_hazard_to_return_probes)
{
	struct tally tally = {0};

	assert_null(info_of(attach("plain", handlers(tally_entry, NULL, &tally))).hazard);
	assert_non_null(strstr(info_of(count_calls("plain", &tally)).hazard ?: "", "clone()"));
}

TEST(returns_are_missed_once_a_clone_shares_a_threads_storage)
{
	static _Alignas(16) char stack[1 << 18];
	struct tally tally = {0};
	struct probe *probe = count_calls("plain", &tally);
	pid_t child;
	int status;

	if (is_emulated())
		skip_test("qemu-user has no such clone");
	plain();
	child = clone(call_plain, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL);
	call_plain(NULL);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_int_equal(tally.returns, 1);
	assert_int_equal(info_of(probe).missed, 200000);
}
