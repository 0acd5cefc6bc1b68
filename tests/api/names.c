/* What a name or an address means where the compiler or the linker has made more than one place of it. */
#include <dlfcn.h>
#include <errno.h>
#include <unistd.h>

#include "glibc_only.h"
#include "support.h"

static struct tally tally;

TARGET long cloned(long n)
{
	return n + 1;
}

static long the_clone(long n) __asm__("cloned.isra.0");
static long the_only_clone(long n) __asm__("gone.constprop.0");

__attribute__((noinline, used)) static long the_clone(long n)
{
	return n + 2;
}

__attribute__((noinline, used)) static long the_only_clone(long n)
{
	return n + 3;
}

void count_down(long n);
__asm__(".pushsection .text\n.p2align 4\n.globl count_down\n.type count_down,%function\ncount_down:\n.cfi_startproc\n"
#if defined(__x86_64__)
	"1: sub $1,%rdi\n nop\n jnz 1b\n ret\n"
#elif defined(__aarch64__)
	"1: sub x0,x0,1\n cbnz x0,1b\n ret\n"
#else
	"1: addic. 3,3,-1\n bne 1b\n blr\n"
#endif
	".cfi_endproc\n.size count_down,.-count_down\n.popsection");

TEST(a_clone_is_listed_as_skipped)
{
	struct probe *probe = attach("cloned", handlers(tally_entry, NULL, &tally));
	size_t clone = site_of(probe, 1).reason != NULL;

	assert_string_equal(site_of(probe, clone).name, "cloned.isra.0");
	assert_non_null(site_of(probe, clone).reason);
	assert_null(site_of(probe, !clone).reason);
	assert_int_equal(cloned(1) + the_clone(1), 5);
	assert_int_equal(tally.entries, 1);
	assert_int_equal(probe_attach("gone", &(struct probe_opts)PROBE_OPTS(), &probe), -ENOTSUP);
	assert_null(site_of(attach("gone.constprop.0", handlers(tally_entry, NULL, &tally)), 0).reason);
}

TEST(a_loop_at_the_entry_is_one_call_and_a_handler_sees_each_pass)
{
	struct probe *probe = attach("count_down", (struct probe_opts)PROBE_OPTS());
	const int passes = 50;

	count_down(50);
	count_down(50);
	assert_int_equal(site_of(probe, 0).hits, 2);
	detach(probe);
	attach("count_down", handlers(tally_entry, NULL, &tally));
	count_down(50);
	assert_int_equal(tally.entries, passes);
	attach("count_down", handlers(tally_entry, tally_return, &tally));
	count_down(50);
	assert_int_equal(tally.entries, 3 * passes);
	assert_int_equal(tally.returns, 1);
}

/* This program is not position-independent. */
TEST(the_address_of_an_import_means_the_function)
{
	struct probe *probe = attach_at((void *)getppid, handlers(tally_entry, NULL, &tally));

	assert_string_equal(site_of(probe, 0).module, LIBC_SO);
	((pid_t(*)(void))dlsym(RTLD_NEXT, "getppid"))();
	getppid();
	assert_int_equal(tally.entries, 2);
}

TEST(a_copy_in_another_namespace_is_probed)
{
	void *libc = dlmopen(LM_ID_NEWLM, LIBC_SO, RTLD_NOW);

	assert_non_null(libc);
	attach("getpgrp", handlers(tally_entry, NULL, &tally));
	((pid_t(*)(void))dlsym(libc, "getpgrp"))();
	getpgrp();
	assert_int_equal(tally.entries, 2);
}

static void swap_errno(struct probe_hit *hit, void *seen)
{
	*(int *)seen = probe_errno(hit);
	probe_set_errno(hit, EXDEV);
}

TEST(each_copy_of_libc_has_its_own_errno)
{
	void *copies[] = {dlmopen(LM_ID_NEWLM, LIBC_SO, RTLD_NOW), dlmopen(LM_ID_NEWLM, LIBC_SO, RTLD_NOW)};
	static int seen;

	attach("chdir", handlers(NULL, swap_errno, &seen));
	for (int i = 0; i < 2; i++) {
		int (*change)(const char *) = dlsym(copies[i], "chdir");
		int *own = ((int *(*)(void))dlsym(copies[i], "__errno_location"))();

		errno = EDOM;
		change(i ? "/dev/null" : "");
		assert_int_equal(errno, EDOM);
		assert_int_equal(seen, i ? ENOTDIR : ENOENT);
		assert_int_equal(*own, EXDEV);
	}
}

TEST(a_pending_probe_that_is_bound_takes_a_later_copy)
{
	struct probe_opts opts = PROBE_OPTS(.on_entry = tally_entry, .data = &tally, .flags = PROBE_PENDING);
	void *libc;

	attach("getpgrp", opts);
	attach("libc:getpgrp", opts);
	libc = dlmopen(LM_ID_NEWLM, LIBC_SO, RTLD_NOW);
	assert_non_null(libc);
	((pid_t(*)(void))dlsym(libc, "getpgrp"))();
	assert_int_equal(tally.entries, 2);
	getpgrp();
	assert_int_equal(tally.entries, 4);
}

#if defined(__x86_64__)
#define LOOP_AND_READ "1: sub $1,%rdi\n nop\n jnz 1b\n mov (%rsp),%rax"
#define RETURN "ret"
#elif defined(__aarch64__)
#define LOOP_AND_READ "1: sub x0,x0,1\n cbnz x0,1b\n mov x0,x30"
#define RETURN "ret"
#else
#define LOOP_AND_READ "1: addic. 3,3,-1\n bne 1b\n mflr 3\n std 3,-8(1)\n std 3,-16(1)"
#define RETURN "blr"
#endif

/* They read their return address, so they can have no return stub. The second has no exit of its own. */
void *count_down_to_caller(long n), *count_down_and_run_on(long n);
/* clang-format off */
__asm__(".pushsection .text\n.p2align 4\n"
	WITH_TABLE(count_down_to_caller, LOOP_AND_READ "\n" RETURN)
	WITH_TABLE(count_down_and_run_on, LOOP_AND_READ)
	WITH_TABLE(only_returns, RETURN)
	".popsection");
/* clang-format on */

TEST(a_loop_is_told_from_a_call_at_the_exits_too)
{
	struct probe *probe = attach("count_down_to_caller", (struct probe_opts)PROBE_OPTS());

	count_down_to_caller(50);
	count_down_to_caller(50);
	assert_int_equal(site_of(probe, 0).hits, 2);
	assert_null(site_of(probe, 0).inexact);
}

TEST(a_loop_whose_passes_are_counted_is_marked)
{
	struct probe *probe = attach("count_down_and_run_on", (struct probe_opts)PROBE_OPTS());

	count_down_and_run_on(50);
	assert_int_equal(site_of(probe, 0).hits, 50);
	assert_non_null(site_of(probe, 0).inexact);
	assert_null(site_of(attach("count_down", (struct probe_opts)PROBE_OPTS()), 0).inexact);
}
