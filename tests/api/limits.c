/* Hostile surroundings: calls that fail, pages that may not be written, no room, and no system calls. */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "glibc_only.h"
#include "many.h"

#define PR_SET_MDWE_ 65

static struct tally tally;

/* These stand in for libc's, also for the library and all that it uses. The call that takes `fuse` to 0 fails. */
static long fuse = -1;
static bool is_fstat_mocked;

static bool blows(void)
{
	errno = fuse == 0 ? ENOMEM : errno;
	return fuse-- == 0;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */
#ifdef __GLIBC__
void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size);
#else
#define __libc_malloc ((void *(*)(size_t))dlsym(RTLD_NEXT, "malloc"))
#define __libc_calloc ((void *(*)(size_t, size_t))dlsym(RTLD_NEXT, "calloc"))
#endif

/* A shared Capstone crashes when an allocation of its own fails, so the library makes sure of the memory beforehand. */
static bool is_capstone(void *caller)
{
	Dl_info where;

	return fuse >= 0 && dladdr(caller, &where) && strstr(where.dli_fname, "capstone");
}

void *malloc(size_t size)
{
	return !is_capstone(__builtin_return_address(0)) && blows() ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	return !is_capstone(__builtin_return_address(0)) && blows() ? NULL : __libc_calloc(count, size);
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	return blows() ? MAP_FAILED : (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}

int mprotect(void *address, size_t size, int protection)
{
	return blows() ? -1 : (int)syscall(SYS_mprotect, address, size, protection);
}

int open(const char *path, int flags, ...)
{
	return blows() ? -1 : (int)syscall(SYS_openat, AT_FDCWD, path, flags, 0);
}

int fstat(int fd, struct stat *status)
{
	return is_fstat_mocked ? -1 : fstatat(fd, "", status, AT_EMPTY_PATH);
}
/* NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */

static int count_writable_code(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512];
	int count = 0;

	while (fgets(line, sizeof line, maps))
		count += strstr(line, " rwx") != NULL;
	fclose(maps);
	return count;
}

static void call_all(void)
{
	for (long which = 0; which < MANY; which++)
		assert_true(many_work(which, 5));
}

static void save_entries(uint8_t entries[MANY][4])
{
	for (int i = 0; i < MANY; i++)
		memcpy(entries[i], (void *)many[i], sizeof entries[i]);
}

static void assert_entries_are(uint8_t entries[MANY][4])
{
	uint8_t now[MANY][4];

	save_entries(now);
	assert_memory_equal(now, entries, sizeof now);
}

/* Returns whether the failing call was reached. */
static bool attach_and_detach_failing(long nth, bool threaded)
{
	struct probe_opts opts = handlers(tally_entry, tally_return, &tally);
	int lowest = dup(0), writable = count_writable_code(), error;
	struct probe *probe = NULL;
	uint8_t entries[MANY][4];
	bool reached;

	close(lowest);
	save_entries(entries);
	if (threaded)
		become_threaded();
	fuse = nth;
	error = probe_attach("many_*", &opts, &probe);
	call_all();
	if (!error && probe_detach(probe))
		error = probe_detach(probe) ? -EIO : 0;
	reached = fuse < 0;
	fuse = -1;
	assert_true(!error || (reached && error == -ENOMEM && !probe && !tally.entries && *probe_last_error()));
	assert_entries_are(entries);
	assert_int_equal(count_writable_code(), writable);
	assert_int_equal(dup(0), lowest);
	tally.returns = 0;
	count_calls("many_*", &tally);
	call_all();
	assert_int_equal(tally.returns, MANY);
	return reached;
}

TEST(a_mock_of_fstat_hides_no_symbols)
{
	int (*volatile unexported)(void) = count_writable_code;

	is_fstat_mocked = true;
	count_calls("count_writable_code", &tally);
	is_fstat_mocked = false;
	unexported();
	assert_int_equal(tally.returns, 1);
}

TEST(each_call_may_fail_in_turn)
{
	if (is_emulated())
		skip_test("the emulator runs stale code after a write through /proc/self/mem");
	for (int threaded = 0; threaded < 2; threaded++) {
		int status = 1 << 8;
		long nth = 0;

		for (; status == 1 << 8; nth++) {
			if (!fork())
				_exit(attach_and_detach_failing(nth, threaded));
			wait(&status);
		}
		if (status || nth < 50)
			fail_msg("status %#x when call %ld failed", status, nth - 1);
	}
}

TEST(failed_attaches_leak_nothing)
{
	struct probe_opts opts = handlers(tally_entry, tally_return, &tally);
	size_t heap = 0;
	long mapped = 0;

	if (is_emulated())
		skip_test("the emulator runs stale code after a write through /proc/self/mem");
	for (int round = 0; round < 8; round++) {
		heap = round == 5 ? mallinfo2().uordblks : heap;
		mapped = round == 5 ? status_kb("VmSize") : mapped;
		for (long nth = 0; nth < 40; nth++) {
			struct probe *probe = NULL;

			fuse = nth;
			if (probe_attach("many_*", &opts, &probe) == 0 && probe_detach(probe))
				detach(probe);
			fuse = -1;
		}
	}
	assert_true(mallinfo2().uordblks <= heap + 1024);
	assert_true(status_kb("VmSize") <= mapped + 256);
}

static void probe_everything_twice(void)
{
	uint8_t entries[MANY][4];

	save_entries(entries);
	for (long round = 1; round <= 2; round++) {
		struct probe *probe = count_calls("many_*", &tally);

		call_all();
		assert_int_equal(tally.returns, round * MANY);
		assert_int_equal(count_writable_code(), 0);
		detach(probe);
		assert_entries_are(entries);
		become_threaded();
	}
}

TEST(it_works_where_writable_code_is_forbidden)
{
	if (prctl(PR_SET_MDWE_, 1, 0, 0, 0))
		skip_test("this kernel has no PR_SET_MDWE");
	probe_everything_twice();
}

/* The code is a copy, since a library that lies near the program brings room of its own. */
TEST(no_room_within_branch_range_is_an_error)
{
	const size_t reach = UINT64_C(1) << 31, page = 65536, copied = 32;
	char *space = mmap(NULL, 2 * reach + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	struct probe_opts opts = handlers(tally_entry, NULL, &tally);

	assert_true(space != MAP_FAILED);
	opts.address = space + reach;
	assert_int_equal(mprotect(opts.address, page, PROT_READ | PROT_WRITE), 0);
	memcpy(opts.address, (void *)many_00, copied);
	assert_int_equal(mprotect(opts.address, page, PROT_READ | PROT_EXEC), 0);
	assert_refused(NULL, opts, ENOMEM, "branch range");
	assert_memory_equal(opts.address, (void *)many_00, copied);
}

TEST(a_hit_makes_no_system_call_after_the_first)
{
	if (is_emulated())
		skip_test("the emulator has no seccomp");
	attach("many_0?", handlers(NULL, NULL, NULL));
	attach("many_1?", handlers(rude_entry, rude_return, &tally));
	count_calls("many_[23]?", &tally);
	many_work(0, 1);
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT))
		skip_test("strict seccomp is not available under another filter");
	call_all();
	syscall(SYS_exit, tally.returns != 30);
}

/* Calls `function` from `count` places in generated code, which copies of one function provide. */
TARGET long call_through(long (*function)(long), long n)
{
	n = function(n);
	KEEP(n);
	return n;
}

TEST(calls_past_the_last_return_stub_are_missed)
{
	enum { PLACES = 14000, SPACING = 128 };
	char *code = mmap(NULL, (size_t)PLACES * SPACING, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct probe *probe;

	if (is_emulated())
		skip_test("translating half a million stubs takes too long");
	for (size_t place = 0; place < PLACES; place++)
		memcpy(code + place * SPACING, (void *)call_through, SPACING);
	assert_int_equal(mprotect(code, (size_t)PLACES * SPACING, PROT_READ | PROT_EXEC), 0);
	probe = count_calls("many_*", &tally);
	for (size_t place = 0; place < PLACES; place++)
		for (long which = 0; which < MANY; which++)
			assert_int_equal(((long (*)(long (*)(long), long))(code + place * SPACING))(many[which], 1),
					 101 + which);
	assert_int_equal(tally.entries, PLACES * MANY);
	assert_int_equal(tally.returns, 524287);
	assert_int_equal(info_of(probe).missed, PLACES * MANY - 524287);
}

#ifdef __GLIBC__
#define SHARED_BYTES (128 << 10)

static char shared_stack[SHARED_BYTES], stack_copies[2][SHARED_BYTES];
static ucontext_t scheduler, coroutines[2];
static int running;

TARGET void yields(void)
{
	swapcontext(&coroutines[running], &scheduler);
	__asm__ volatile("");
}

/* A sanitizer's memcpy() would object to the frames' guard zones. */
__attribute__((no_sanitize_address)) static void copy_stack(volatile char *to, const volatile char *from)
{
	for (size_t i = 0; i < SHARED_BYTES; i++)
		to[i] = from[i];
}

static void resume_copy(int id)
{
	running = id;
	copy_stack(shared_stack, stack_copies[id]);
	swapcontext(&scheduler, &coroutines[id]);
	copy_stack(stack_copies[id], shared_stack);
}

static void start_copy(int id)
{
	getcontext(&coroutines[id]);
	coroutines[id].uc_stack = (stack_t){.ss_sp = shared_stack, .ss_size = SHARED_BYTES};
	coroutines[id].uc_link = &scheduler;
	makecontext(&coroutines[id], yields, 0);
	copy_stack(stack_copies[id], shared_stack);
	resume_copy(id);
}

TEST(coroutines_that_share_a_stack_are_marked)
{
	struct probe *probe = count_calls("yields", &tally);

	start_copy(0);
	resume_copy(0);
	start_copy(0);
	assert_null(site_of(probe, 0).inexact);
	start_copy(1);
	assert_non_null(site_of(probe, 0).inexact);
	resume_copy(0);
	resume_copy(1);
	assert_int_equal(tally.returns, 2);
	assert_int_equal(info_of(probe).missed, 1);
}

/* Its stack lies above the shared one, so a call of it sets a coroutine's records aside. */
TARGET void schedules(void)
{
	__asm__ volatile(".rept 8\nnop\n.endr");
}

TEST(coroutines_that_share_a_stack_are_marked_if_only_the_first_was_set_aside)
{
	struct probe *probe = count_calls("yields", &tally);

	count_calls("schedules", &(struct tally){0});
	start_copy(0);
	schedules();
	start_copy(1);
	resume_copy(0);
	resume_copy(1);
	assert_int_equal(tally.returns + info_of(probe).missed, 2);
	assert_non_null(site_of(probe, 0).inexact);
}

TEST(coroutines_that_share_a_stack_are_marked_with_other_calls_in_between)
{
	struct probe *probe = count_calls("yields", &tally);

	count_calls("schedules", &(struct tally){0});
	for (int id = 0; id < 2; id++) {
		start_copy(id);
		schedules();
	}
	resume_copy(0);
	assert_non_null(site_of(probe, 0).inexact);
	resume_copy(1);
	assert_int_equal(info_of(probe).missed, 1);
}

static void do_nothing(struct probe_hit *hit, void *data)
{
}

/* Each path calls a handler from a place of its own. */
static void note_path(struct probe_hit *hit, void *path)
{
	*(void **)path = __builtin_return_address(0);
}

/* The first call may have records to set aside, or a stub to make. */
static __attribute__((noinline)) void *settled_path(void *volatile *path)
{
	for (volatile int calls = 0; calls < 2; calls++)
		schedules();
	return *path;
}

TEST(a_suspended_call_leaves_others_on_their_path)
{
	void *path = NULL, *usual;

	count_calls("yields", &tally);
	attach("schedules", handlers(note_path, do_nothing, &path));
	usual = settled_path(&path);
	for (int round = 0; round < 2; round++) {
		start_copy(0);
		assert_ptr_equal(settled_path(&path), usual);
		resume_copy(0);
	}
}
#endif
