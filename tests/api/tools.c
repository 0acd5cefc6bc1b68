/* What authors of tools and bindings use: the version, replacing by address, exported accessors, and printing. */
#include <dlfcn.h>
#include <sys/mman.h>

#include "support.h"

#define EXPORTED(name) ((__typeof__(name) *)exported(#name))

TARGET long add(long a, long b)
{
	return a + b;
}

TARGET long ninth(long a, long b, long c, long d, long e, long f, long g, long h, long i)
{
	return i;
}

static long (*real_add)(long, long);

static long add_doubled(long a, long b)
{
	return 2 * real_add(a, b);
}

TEST(the_version_is_the_projects)
{
	assert_string_equal(probe_version(), VERSION);
}

TEST(a_function_is_replaced_by_its_address)
{
	struct probe *probe;

	assert_int_equal(probe_replace_address(add, add_doubled, (void **)&real_add, &probe), 0);
	assert_int_equal(add(1, 2), 6);
	detach(probe);
	assert_int_equal(add(1, 2), 3);
	assert_int_equal(real_add(1, 2), 3);
}

TEST(an_address_that_is_no_function_is_not_replaced)
{
	struct probe *probe;

	assert_true(probe_replace_address(NULL, add_doubled, NULL, &probe) < 0);
	assert_true(probe_replace_address(&real_add, add_doubled, NULL, &probe) < 0);
	assert_int_equal(probe_replace_address(add, NULL, NULL, &probe), -EINVAL);
	assert_int_equal(add(1, 2), 3);
}

static int forty_two(int unused)
{
	return 42;
}

TEST(an_ambiguous_name_lists_its_candidates)
{
	int (*one)(int) = dlsym(dlopen(fixture("libplugin1.so"), RTLD_NOW), "plugin_work");
	int (*two)(int) = dlsym(dlopen(fixture("libplugin2.so"), RTLD_NOW), "plugin_work");
	struct probe *probe, *candidates;
	size_t second;

	assert_int_equal(probe_replace("*:plugin_work", forty_two, NULL, &probe), -EINVAL);
	assert_non_null(strstr(probe_last_error(), "libplugin1.so"));
	assert_non_null(strstr(probe_last_error(), "libplugin2.so"));
	candidates = attach("*:plugin_work", (struct probe_opts)PROBE_OPTS(.flags = PROBE_DISABLED));
	assert_int_equal(info_of(candidates).sites, 2);
	second = strcmp(site_of(candidates, 1).module, "libplugin2.so") == 0;
	assert_int_equal(probe_replace_address(site_of(candidates, second).address, forty_two, NULL, &probe), 0);
	assert_int_equal(one(0), 1);
	assert_int_equal(two(0), 42);
}

static void *exported(const char *name)
{
	void *function = dlsym(RTLD_DEFAULT, name);

	assert_non_null(function);
	return function;
}

static void raise_ninth(struct probe_hit *hit, void *same_caller)
{
	*(uint64_t *)EXPORTED(probe_call_data)(hit) = EXPORTED(probe_arg)(hit, 0);
	EXPORTED(probe_set_arg)(hit, 8, EXPORTED(probe_arg)(hit, 8) + 10);
	*(bool *)same_caller = probe_caller(hit) && EXPORTED(probe_caller)(hit) == probe_caller(hit);
}

static void add_call_data(struct probe_hit *hit, void *unused)
{
	EXPORTED(probe_set_retval)(hit, EXPORTED(probe_retval)(hit) + *(uint64_t *)probe_call_data(hit));
}

static void skip_with_seven(struct probe_hit *hit, void *unused)
{
	EXPORTED(probe_skip)(hit, 7);
}

TEST(the_exported_accessors_do_what_the_inline_ones_do)
{
	static bool same_caller;
	struct probe_opts opts = handlers(raise_ninth, add_call_data, &same_caller);

	opts.call_data_size = sizeof(uint64_t);
	attach("ninth", opts);
	assert_int_equal(ninth(100, 0, 0, 0, 0, 0, 0, 0, 9), 119);
	assert_true(same_caller);
	attach("add", handlers(skip_with_seven, NULL, NULL));
	assert_int_equal(add(1, 2), 7);
}

static void print_arguments(struct probe_hit *hit, void *unused)
{
	probe_print("%ld %.1f %20000s", (long)probe_arg(hit, 0), (double)probe_arg(hit, 1) / 2, "end");
}

TEST(a_handler_prints_to_standard_error_unseen_by_probes)
{
	static char text[30000];
	int file = memfd_create("printed", 0), before = dup(STDERR_FILENO);
	struct probe *writes = attach("libc:write", handlers(NULL, NULL, NULL));

	attach("add", handlers(print_arguments, NULL, NULL));
	dup2(file, STDERR_FILENO);
	add(1, 5);
	probe_print("!");
	dup2(before, STDERR_FILENO);
	assert_int_equal(info_of(writes).hits + info_of(writes).missed, 0);
	assert_int_equal(pread(file, text, sizeof text - 1, 0), 20007);
	assert_memory_equal(text, "1 2.5  ", 7);
	assert_string_equal(text + 20003, "end!");
}

TEST(printing_that_fails_says_so_and_keeps_errno)
{
	int before = dup(STDERR_FILENO), result, error;

	close(STDERR_FILENO);
	errno = EXDEV;
	result = probe_print("lost");
	error = errno;
	dup2(before, STDERR_FILENO);
	assert_int_equal(result, -EBADF);
	assert_int_equal(error, EXDEV);
}
