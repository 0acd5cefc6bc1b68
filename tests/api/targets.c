/* What targets mean, and how probes follow modules that come and go. */
#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#define _SDT_HAS_SEMAPHORES 1 /* NOLINT(bugprone-reserved-identifier): the header's own switch */
#include <sys/sdt.h>

#include "glibc_only.h"
#include "support.h"

static struct tally tally;

TARGET long alpha_one(long n)
{
	return n + 1;
}

TARGET long alpha_two(long n)
{
	return n + 2;
}

long the_same_as_alpha_two(long n) __attribute__((alias("alpha_two")));

__attribute__((noinline, used)) static long only_local(long n)
{
	KEEP(n);
	return n + 3;
}

static struct probe_opts counting(uint64_t flags)
{
	return (struct probe_opts)PROBE_OPTS(.flags = flags);
}

static void *address_of(const char *target)
{
	return site_of(attach(target, counting(PROBE_DISABLED)), 0).address;
}

TEST(every_spelling_of_a_module_means_the_same)
{
	void *expected = dlsym(RTLD_NEXT, "getppid");
	char target[PATH_MAX + 32];
	Dl_info libc;

	assert_true(dladdr(expected, &libc));
	assert_ptr_equal(address_of("getppid"), expected);
	assert_ptr_equal(address_of("libc:getppid"), expected);
	assert_ptr_equal(address_of("libc.so.6:getppid"), expected);
	assert_ptr_equal(address_of("*:getppi?"), expected);
	snprintf(target, sizeof target, "libc:%#tx", (char *)expected - (char *)libc.dli_fbase);
	assert_ptr_equal(address_of(target), expected);
	snprintf(target, sizeof target, "%s:getppid", libc.dli_fname);
	assert_ptr_equal(address_of(target), expected);
	assert_ptr_equal(address_of("only_local"), only_local);
	assert_ptr_equal(address_of("alph\\a_one+0"), alpha_one);
}

TEST(aliases_are_one_site_under_the_name_that_was_spelled)
{
	struct probe *probe = attach("*alpha_*", counting(0));

	assert_int_equal(info_of(probe).sites, 2);
	for (size_t i = 0; i < 2; i++)
		assert_int_equal(strncmp(site_of(probe, i).name, "alpha_", 6), 0);
	assert_string_equal(site_of(attach("the_same_as_alpha_two", counting(0)), 0).name, "the_same_as_alpha_two");
	assert_string_equal(site_of(attach("libc:*getppid", counting(0)), 0).name, "getppid");
}

TEST(a_version_picks_its_function)
{
	void *old = dlvsym(RTLD_NEXT, "glob", FIRST_GLIBC), *now = dlvsym(RTLD_NEXT, "glob", "GLIBC_2.27");

	assert_ptr_not_equal(old, now);
	assert_ptr_equal(address_of("glob@" FIRST_GLIBC), old);
	assert_ptr_equal(address_of("libc:glob"), now);
	assert_refused("glob@GLIBC_9", counting(0), ENOENT, "version");
}

TEST(an_ifunc_means_its_implementation)
{
	size_t (*volatile length)(const char *) = strlen;
	struct probe *probe = attach("libc:strlen", counting(0));

	assert_int_equal(length("four"), 4);
	assert_int_equal(info_of(probe).hits, 1);
}

TEST(bad_targets_name_their_cause)
{
	static char long_name[5000];

	assert_refused("alpha_noe", counting(0), ENOENT, "did you mean alpha_one");
	assert_refused("libcc:malloc", counting(0), ENOENT, "no module named libcc");
	assert_refused("beta_*", counting(0), ENOENT, "beta_*");
	assert_refused("libc:stdout", counting(0), EFAULT, "data");
	assert_refused("alpha_one+0x10000", counting(0), EINVAL, "past the function's end");
	assert_refused("libc:getppid+1", counting(0), EINVAL, "instruction");
	assert_refused("libprobe:probe_attach", counting(0), ENOTSUP, "own code");
	assert_refused("", counting(0), EINVAL, "missing");
	assert_refused("libc:", counting(0), EINVAL, "missing");
	assert_refused(":malloc", counting(0), EINVAL, "module");
	assert_refused("malloc\\", counting(0), EINVAL, "backslash");
	assert_refused("usdt:x", counting(0), EINVAL, "PROVIDER");
	assert_refused("0xg", counting(0), EINVAL, "hex");
	assert_refused(memset(long_name, 'a', sizeof long_name - 1), counting(0), EINVAL, "4096");
}

TEST(a_glob_over_all_modules_leaves_ours_out)
{
	struct probe *probe = attach("*:*", counting(PROBE_DISABLED));
	struct probe_info info = info_of(probe);

	assert_true(info.sites > LIBC_FUNCTIONS(2000, 1400));
	for (size_t i = 0; i < info.sites + info.skipped; i += 7) {
		assert_null(strstr(site_of(probe, i).module, "libprobe"));
		assert_null(strstr(site_of(probe, i).module, "capstone"));
	}
}

struct plugin {
	void *handle;
	int (*work)(int);
};

static struct plugin load(const char *path)
{
	void *handle = dlopen(path, RTLD_NOW);

	if (!handle) {
		puts(dlerror());
		abort();
	}
	return (struct plugin){handle, (int (*)(int))dlsym(handle, "plugin_work")};
}

TEST(stripped_functions_are_found_and_named_by_address)
{
	struct plugin plugin = load(fixture("stripped.so"));
	struct probe *probe = count_calls("stripped.so:*", &tally);
	size_t unnamed = 0;

	assert_int_equal(plugin.work(1), 2);
	assert_int_equal(tally.returns, 2);
	for (size_t i = 0; i < info_of(probe).sites; i++) {
		struct probe_site site = site_of(probe, i);

		unnamed += strtoull(site.name, NULL, 16) == site.module_address;
	}
	assert_true(unnamed >= 3);
	assert_refused("stripped.so:hidden_helper", counting(0), ENOENT, "is stripped");
}

TEST(names_come_from_debuglink_and_minidebuginfo)
{
	const char *const names[] = {"debuglink.so", "minidebug.so"};

	for (size_t i = 0; i < 2; i++) {
		struct plugin plugin = load(fixture(names[i]));
		struct probe *probe = attach("hidden_helper", counting(0));

		plugin.work(1);
		assert_int_equal(info_of(probe).hits, 1);
		dlclose(plugin.handle);
	}
}

TEST(a_pending_probe_is_armed_before_constructors_and_after_each_reload)
{
	struct probe *work = attach("libplugin1:plugin_work", counting(PROBE_PENDING));
	struct probe *ifunc = attach("plugin_ifunc", counting(PROBE_PENDING));

	NEEDS_GLIBC("unloading");
	for (unsigned round = 1; round <= 3; round++) {
		struct plugin plugin;

		assert_int_equal(info_of(work).sites, 0);
		plugin = load(fixture("libplugin1.so"));
		dlclose(plugin.handle);
		plugin = load(fixture("libplugin1.so"));
		assert_int_equal(plugin.work(1), 2);
		assert_int_equal(info_of(work).hits, 3 * round);
		assert_int_equal(info_of(ifunc).hits, 2 * round);
		dlclose(plugin.handle);
	}
	detach(work);
	detach(ifunc);
	assert_refused("libc:no_such_function", counting(PROBE_PENDING), ENOENT, "no_such_function");
}

static void loads_plugin(struct probe_hit *hit, void *plugin)
{
	*(struct plugin *)plugin = load(fixture("libplugin1.so"));
}

TEST(a_pending_probe_sees_what_a_muted_thread_or_a_handler_loads)
{
	struct plugin plugin;

	attach("libplugin1:plugin_work",
	       (struct probe_opts)PROBE_OPTS(.on_entry = tally_entry, .data = &tally, .flags = PROBE_PENDING));
	probe_mute();
	plugin = load(fixture("libplugin1.so"));
	probe_unmute();
	plugin.work(1);
	assert_int_equal(tally.entries, 1);
	dlclose(plugin.handle);
	attach("alpha_one", handlers(loads_plugin, NULL, &plugin));
	alpha_one(0);
	plugin.work(1);
	assert_int_equal(tally.entries, 2);
}

TEST(a_pending_return_probe_does_not_grow_with_reloads)
{
	size_t before = 0;

	attach("libplugin1:plugin_tail",
	       (struct probe_opts)PROBE_OPTS(.on_return = tally_return, .data = &tally, .flags = PROBE_PENDING));
	for (int round = 0; round < 120; round++) {
		dlclose(load(fixture("libplugin1.so")).handle);
		before = round == 20 ? mallinfo2().uordblks : before;
	}
	assert_true(mallinfo2().uordblks < before + 10000);
}

TEST(a_name_outlasts_the_library_whose_ifunc_led_elsewhere)
{
	NEEDS_GLIBC("IFUNCs");
	struct plugin plugin = load(fixture("libplugin1.so"));
	struct probe *probe = attach("plugin_elsewhere", counting(0));

	dlclose(plugin.handle);
	assert_string_equal(site_of(probe, 0).name, "plugin_elsewhere");
}

static void detaches(struct probe_hit *hit, void *probe)
{
	probe_detach(probe);
}

static void *make_one_call(void *unused)
{
	alpha_one(0);
	return NULL;
}

TEST(disabling_a_module_waits_for_a_probe_that_a_handler_has_detached)
{
	probe_handler *slow = (probe_handler *)dlsym(load(fixture("libplugin1.so")).handle, "plugin_slow");
	static volatile int stage;
	pthread_t thread;

	attach("alpha_two", handlers(detaches, NULL, attach("alpha_one", handlers(slow, NULL, (void *)&stage))));
	assert_int_equal(pthread_create(&thread, NULL, make_one_call, NULL), 0);
	while (!stage)
		usleep(100);
	alpha_two(0);
	assert_int_equal(probe_disable_module((void *)slow), 0);
	assert_int_equal(stage, 2);
	pthread_join(thread, NULL);
}

TEST(a_probe_that_went_with_its_handlers_is_not_read)
{
	struct plugin plugin = load(fixture("libplugin1.so"));
	struct probe *probe =
		attach("alpha_one", handlers((probe_handler *)dlsym(plugin.handle, "plugin_slow"), NULL, NULL));
	struct probe_info info = {.size = sizeof info};

	NEEDS_GLIBC("unloading");
	assert_int_equal(probe_disable_module((void *)plugin.work), 0);
	dlclose(plugin.handle);
	assert_int_equal(probe_get_info(probe, &info), 0);
	assert_int_equal(probe_get_info(probe, &info), -EINVAL);
}

TEST(another_library_at_the_same_address_is_left_alone)
{
	struct plugin first = load(fixture("libplugin1.so")), second;
	struct probe *probe = count_calls("libplugin1:*", &tally);

	NEEDS_GLIBC("unloading");
	dlclose(first.handle);
	second = load(fixture("libplugin2.so"));
	tally.entries = 0;
	assert_int_equal(second.work(1), 3);
	detach(probe);
	assert_int_equal(second.work(1), 3);
	assert_int_equal(tally.entries, 0);
	count_calls("plugin_work", &tally);
	assert_int_equal(second.work(1), 3);
	assert_int_equal(tally.entries, 1);
}

static void put_in_place(const char *from, const char *path, size_t size)
{
	int source = open(from, O_RDONLY), copy;

	unlink(path);
	copy = open(path, O_WRONLY | O_CREAT | O_EXCL, 0700);
	assert_true(sendfile(copy, source, NULL, size) > 0);
	close(source);
	close(copy);
}

TEST(a_replaced_truncated_or_deleted_file_is_never_used)
{
	static const struct {
		size_t size;
		const char *words;
	} cases[] = {{1 << 24, "replaced"}, {100, "truncated"}, {0, "deleted"}};
	char directory[] = "/tmp/probe-test-XXXXXX", path[64];

	NEEDS_GLIBC("unloading");
	assert_non_null(mkdtemp(directory));
	snprintf(path, sizeof path, "%s/plugin.so", directory);
	for (size_t i = 0; i < 3; i++) {
		struct plugin plugin;
		struct probe *probe;

		put_in_place(fixture("libplugin1.so"), path, 1 << 24);
		plugin = load(path);
		if (cases[i].size)
			put_in_place(fixture("libplugin2.so"), path, cases[i].size);
		else
			unlink(path);
		assert_refused("libplugin1:hidden_helper", counting(0), ENOENT, cases[i].words);
		probe = count_calls("libplugin1:plugin_work", &tally);
		assert_int_equal(plugin.work(1), 2);
		assert_int_equal(tally.returns, i + 1);
		detach(probe);
		dlclose(plugin.handle);
	}
	assert_int_equal(rmdir(directory), 0);
}

__attribute__((section(".probes"))) volatile unsigned short test_marker_semaphore;
long in_memory[2] = {0, -70000};

TARGET long marked(signed char small, const char *text)
{
	STAP_PROBE4(test, marker, small, text, 42, in_memory[1]);
	return small;
}

static void read_marker(struct probe_hit *hit, void *values)
{
	for (unsigned i = 0; i < 4; i++)
		((uint64_t *)values)[i] = probe_arg(hit, i);
}

TEST(a_marker_gives_its_arguments_and_raises_its_semaphore)
{
	uint64_t values[4] = {0};
	struct probe *probe = attach("usdt:test:marker", handlers(read_marker, NULL, values));

	assert_int_equal(test_marker_semaphore, 1);
	assert_int_equal(marked(-5, "text"), -5);
	assert_int_equal(values[0], -5);
	assert_string_equal((char *)values[1], "text");
	assert_int_equal(values[2], 42);
	assert_int_equal(values[3], -70000);
	detach(probe);
	assert_int_equal(test_marker_semaphore, 0);
	assert_refused("usdt:test:marker", handlers(NULL, tally_return, NULL), EINVAL, "entry");
	assert_refused("usdt:test:markre", counting(0), ENOENT, "did you mean marker");
}

/* Every ISA has one of these names for its first argument's register. */
static void swaps_first_register(struct probe_hit *hit, void *value)
{
	int reg = probe_register("rdi") >= 0  ? probe_register("rdi")
		  : probe_register("x0") >= 0 ? probe_register("x0")
					      : probe_register("r3");
	uint64_t seven = 7;

	assert_int_equal(probe_get_register(hit, reg, value, sizeof seven), 0);
	assert_int_equal(probe_set_register(hit, reg, &seven, sizeof seven), 0);
}

__attribute__((section(".probes"))) volatile unsigned short test_constant_semaphore;

TARGET long marked_with_constant(long n)
{
	KEEP(n);
	STAP_PROBE1(test, constant, 42);
	KEEP(n);
	return n;
}

TEST(at_a_marker_the_registers_are_the_programs)
{
	uint64_t values[2] = {0};
	struct probe *probe = attach("usdt:test:constant", handlers(swaps_first_register, NULL, &values[0]));
	long result = marked_with_constant(5);
	void *address = site_of(probe, 0).address;

	detach(probe);
	attach_at(address, handlers(swaps_first_register, NULL, &values[1]));
	assert_int_equal(marked_with_constant(5), result);
	assert_int_equal(values[0], values[1]);
}

TEST(generated_code_can_be_probed_and_freed)
{
	char *page = mmap(NULL, 65536, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct probe *probe;

	memcpy(page, (void *)alpha_two, 32);
	assert_int_equal(mprotect(page, 65536, PROT_READ | PROT_EXEC), 0);
	__builtin___clear_cache(page, page + 32);
	probe = attach_at(page, handlers(tally_entry, tally_return, &tally));
	assert_int_equal(((long (*)(long))page)(1), 3);
	assert_int_equal(tally.returns, 1);
	munmap(page, 65536);
	detach(probe);
}
