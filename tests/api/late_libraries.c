/* What a library that makes its own system calls, or moves the break, means for probes. This program is no PIE. */
#include <dlfcn.h>

#include "support.h"

void cramped(void), punned(void);

/* The bytes after the first spell no address, and those after the second one near the end of a jump's range. */
__asm__(".pushsection .text\n" ASM_FUNCTION(before, ".fill 200,1,0xf4") WITH_TABLE(cramped, "ret")
		ASM_FUNCTION(between, ".fill 200,1,0xf4") WITH_TABLE(punned, "ret")
			ASM_FUNCTION(after, ".fill 4,1,0x5f; .fill 200,1,0xf4") ".popsection");

static void load(const char *name)
{
	assert_non_null(dlopen(fixture(name), RTLD_NOW));
}

static void need_no_sanitizer(void)
{
	if (dlsym(RTLD_DEFAULT, "__asan_init"))
		skip_test("the sanitizer's runtime is such a library");
}

TEST(a_trap_is_refused_beside_a_system_call_instruction_unless_it_is_asked_for)
{
	load("own-instruction.so");
	assert_refused("cramped", (struct probe_opts)PROBE_OPTS(), ENOTSUP, "system call instruction");
	assert_int_equal(
		info_of(attach("cramped", (struct probe_opts)PROBE_OPTS(.flags = PROBE_FORCE_TRAP))).trap_sites, 1);
}

TEST(data_beside_a_librarys_code_is_no_system_call)
{
	need_no_sanitizer();
	load("holds-data.so");
	assert_int_equal(info_of(attach("cramped", (struct probe_opts)PROBE_OPTS())).trap_sites, 1);
}

TEST(a_trap_of_a_disabled_probe_does_not_come_back_beside_such_a_library)
{
	struct probe *probe;

	need_no_sanitizer();
	probe = attach("cramped", (struct probe_opts)PROBE_OPTS());
	assert_int_equal(probe_disable(probe), 0);
	load("blocks-signals.so");
	assert_int_equal(probe_enable(probe), -ENOTSUP);
	cramped();
}

TEST(a_trap_goes_before_a_library_blocks_it)
{
	struct probe *probe;

	need_no_sanitizer();
	probe = attach("cramped", (struct probe_opts)PROBE_OPTS());
	cramped();
	load("libplugin1.so");
	assert_int_equal(info_of(probe).trap_sites, 1);
	load("blocks-signals.so");
	cramped();
	assert_non_null(strstr(site_of(probe, 0).reason, "its trap was removed"));
	assert_int_equal(info_of(probe).hits, 1);
	assert_int_equal(info_of(probe).missed, 1);
	detach(probe);
}

TEST(a_late_library_that_moves_the_break_is_told_of_if_a_hop_is_in_its_way)
{
	struct probe *probe;

	need_no_sanitizer();
	probe = attach("punned", (struct probe_opts)PROBE_OPTS());
	assert_null(info_of(probe).hazard);
	load("moves-break.so");
	assert_non_null(strstr(info_of(probe).hazard, "sbrk"));
}
