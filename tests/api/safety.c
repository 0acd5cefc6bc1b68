/* Code that a probe must leave alone, and parts of the process that it must not get in the way of. */
#include <aio.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "glibc_only.h"
#include "support.h"

static struct tally tally;

TARGET long plain(long n)
{
	return n + 1;
}

static struct probe_opts with_flags(uint64_t flags)
{
	return (struct probe_opts)PROBE_OPTS(.on_entry = tally_entry, .data = &tally, .flags = flags);
}

#ifdef __x86_64__
#define FILLER "lea 0x100(%rsp),%rax\n"
#define RETURN "ret\n"
#elif defined __aarch64__
#define FILLER "add x9,x9,#1\n"
#define RETURN "ret\n"
#else
#define FILLER "addi 9,9,1\n"
#define RETURN "blr\n"
#endif

/* Eight instructions: two before the one that would announce the section, three in it, and two after. */
void sequence(void);
extern const char sequence_end[];
__asm__(".text\n.p2align 4\n" ASM_FUNCTION(sequence, FILLER FILLER FILLER
					   "1:" FILLER FILLER FILLER "2:" FILLER FILLER
					   ".globl sequence_end\nsequence_end:" RETURN FILLER
					   "3:" RETURN) ".pushsection __rseq_cs,\"aw\"\n.balign 32\n"
							".long 0,0\n.quad 1b,2b-1b,3b\n.popsection");

TEST(an_rseq_section_and_the_store_before_it_stay_in_place)
{
	size_t size = (sequence_end - (const char *)sequence) / 8;

	for (size_t i = 0; i < 8; i++) {
		char target[32];

		snprintf(target, sizeof target, "sequence+%zu", i * size);
		if (i >= 2 && i < 6)
			assert_refused(target, with_flags(0), ENOTSUP, "rseq");
		else
			attach(target, with_flags(0));
	}
	sequence();
	assert_int_equal(tally.entries, 4);
}

#define TEXT_OF(number) #number
#define SIGNATURE(number) ".long " TEXT_OF(number) "\n"
#define SIGNED_SEQUENCE(name)                                                             \
	".text\n.p2align 4\n" ASM_FUNCTION(name,                                          \
					   FILLER FILLER FILLER "1:" FILLER FILLER FILLER \
								"2:" FILLER RETURN SIGNATURE(RSEQ_SIG) "3:" RETURN)

/* clang-format off */
__asm__(SIGNED_SEQUENCE(unlisted) ".pushsection .data.rel.ro,\"aw\"\n.balign 32\n.long 0,0\n.quad 1b,2b-1b,3b\n.popsection\n"
	SIGNED_SEQUENCE(undescribed));
/* clang-format on */

TEST(an_rseq_section_is_found_by_its_descriptor_wherever_that_lies)
{
	size_t size = (sequence_end - (const char *)sequence) / 8;
	char target[32];

	snprintf(target, sizeof target, "unlisted+%zu", 4 * size);
	assert_refused(target, with_flags(0), ENOTSUP, "rseq");
	attach("unlisted", with_flags(0));
}

TEST(a_function_with_an_rseq_signature_and_no_descriptor_is_left_alone)
{
	assert_true(*(const volatile ptrdiff_t *)&__rseq_offset);
	assert_refused("undescribed", with_flags(0), ENOTSUP, "rseq");
}

static int *saved_errno;

static void sets_global_errno(struct probe_hit *hit, void *data)
{
	*saved_errno = EDOM;
}

static void sets_held_errno(struct probe_hit *hit, void *data)
{
	*((int **)data)[1] = EDOM;
}

static void assert_errno_is_kept(probe_handler *handler, void *data)
{
	struct probe *probe = attach("plain", handlers(handler, handler, data));

	*(volatile int *)&errno = EXDEV;
	assert_int_equal(plain(1), 2);
	assert_int_equal(*(volatile int *)&errno, EXDEV);
	detach(probe);
}

TEST(errno_is_kept_from_a_handler_that_has_saved_its_address)
{
	int *held[] = {NULL, &errno};

	assert_errno_is_kept(sets_held_errno, held);
	saved_errno = &errno;
	assert_errno_is_kept(sets_global_errno, NULL);
}

static bool pins_cancellation;

static void note_reason(const struct probe_site *site, void *data)
{
	pins_cancellation |= site->reason && strstr(site->reason, "cancels a thread");
}

TEST(libc_has_its_cancellation_window_left_alone_from_2_41_on)
{
	char version[32];

	NEEDS_GLIBC("function known for its window");
	confstr(_CS_GNU_LIBC_VERSION, version, sizeof version);
	attach("libc:*", (struct probe_opts)PROBE_OPTS(.on_site = note_reason, .flags = PROBE_DISABLED));
	assert_int_equal(pins_cancellation, strverscmp(version, "glibc 2.41") >= 0);
}

TEST(libc_survives_traps_where_it_blocks_signals_itself)
{
	static char byte;
	struct aiocb request = {.aio_fildes = open("/dev/zero", O_RDONLY), .aio_buf = &byte, .aio_nbytes = 1};
	int status;
	pid_t pid;

	attach("libc:*", with_flags(PROBE_FORCE_TRAP));
	assert_int_equal(aio_read(&request), 0);
	while (aio_error(&request) == EINPROGRESS)
		usleep(1000);
	signal(SIGABRT, SIG_DFL);
	if (!fork())
		_exit(0);
	wait(&status);
	assert_int_equal(status, 0);
	assert_int_equal(posix_spawnp(&pid, "true", NULL, NULL, (char *[]){"true", NULL}, environ), 0);
	wait(&status);
	assert_int_equal(status, 0);
}

TEST(a_mask_that_is_set_through_syscall_leaves_traps_working)
{
	uint64_t all = UINT64_MAX, seen = 0;

	attach("plain", with_flags(PROBE_FORCE_TRAP));
	assert_int_equal(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, sizeof all), 0);
	assert_int_equal(plain(1), 2);
	assert_int_equal(tally.entries, 1);
	assert_int_equal(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &seen, sizeof seen), 0);
	assert_true(seen >> (SIGTRAP - 1) & 1);
	if (is_emulated())
		return;
	assert_int_equal(syscall(SYS_rt_sigprocmask, SIG_BLOCK, 8, NULL, sizeof all), -1);
	assert_int_equal(errno, EFAULT);
}

static volatile pid_t attacher;

static void *attach_once(void *unused)
{
	attacher = gettid();
	detach(attach("plain", with_flags(0)));
	return NULL;
}

static bool is_asleep(pid_t tid)
{
	char text[256] = "";
	FILE *file;

	snprintf(text, sizeof text, "/proc/self/task/%d/stat", tid);
	file = fopen(text, "r");
	assert_non_null(file);
	assert_non_null(fgets(text, sizeof text, file));
	fclose(file);
	return strstr(text, ") S ");
}

static int attach_while_another_waits(struct dl_phdr_info *info, size_t size, void *thread)
{
	assert_int_equal(pthread_create(thread, NULL, attach_once, NULL), 0);
	while (!attacher || !is_asleep(attacher))
		usleep(1000);
	detach(attach("plain", with_flags(0)));
	return 1;
}

TEST(an_attach_from_dl_iterate_phdr_passes_one_that_waits_for_the_loader)
{
	pthread_t thread;

	NEEDS_GLIBC("lock around that callback");
	dl_iterate_phdr(attach_while_another_waits, &thread);
	pthread_join(thread, NULL);
}

/* It has its pages to itself, whatever their size. */
void hidden(void);
__asm__(".text\n.p2align 16\n" ASM_FUNCTION(hidden, FILLER RETURN) ".p2align 16\n");

static bool is_execute_only(const void *address)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512], wanted[32];
	bool found = false;

	snprintf(wanted, sizeof wanted, "%08lx-", (unsigned long)address);
	while (fgets(line, sizeof line, maps))
		found |= strstr(line, wanted) == line && strstr(line, " --xp ");
	fclose(maps);
	return found;
}

TEST(execute_only_text_is_probed_and_stays_so)
{
	struct probe *probe;

	if (is_emulated())
		skip_test("the emulator lets all code be read");
	assert_int_equal(mprotect((void *)hidden, getpagesize(), PROT_EXEC), 0);
	probe = attach("hidden", with_flags(0));
	hidden();
	assert_true(is_execute_only((void *)hidden));
	detach(probe);
	hidden();
	assert_true(is_execute_only((void *)hidden));
	assert_int_equal(tally.entries, 1);
}

TEST(nothing_is_mapped_in_the_way_of_a_program_that_moves_the_break)
{
	char *end = sbrk(0);
	size_t room = (size_t)3 << 30;
	void *got;

	if (is_emulated())
		skip_test("the emulator has a break of its own");
	become_threaded();
	attach("*", (struct probe_opts)PROBE_OPTS());
	end += (16 << 20) - (uintptr_t)end % getpagesize();
	got = mmap(end, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
	assert_ptr_equal(got, end);
}
