/* Which places take a probe, which are refused and why, and what a handler sees of the stack there. */
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <sys/time.h>

#include "support.h"

/* clang-format off */
__asm__(".text\n.p2align 2\n.arch armv8-a+sve\n"
	ASM_FUNCTION(increments, "1: ldxr x1,[x0]; add x1,x1,#1; stxr w2,x1,[x0]; cbnz w2,1b; ret")
	ASM_FUNCTION(stores_out_of_line, "1: ldaxr x1,[x0]; cbz x1,2f; clrex; ret; 2: nop; stlxr w2,x0,[x0]; cbnz w2,1b; ret")
	ASM_FUNCTION(has_a_literal, "ldr x0,1f; ret; 1: .quad 0xd503201fd503201f")
	ASM_FUNCTION(has_prefixes, "nop; movprfx z0.b,p0/m,z1.b; add z0.b,p0/m,z0.b,z2.b; ret")
	ASM_FUNCTION(copies_memory, "nop; .inst 0x19010440, 0x19410440, 0x19810440; ret")
	ASM_FUNCTION(has_a_breakpoint, "nop; brk #0; ret")
	ASM_FUNCTION(signs_with_its_pc, "nop; .inst 0xdac1a3fe; ret")

	WITH_TABLE(loops_after_signing, "hint #25; .cfi_negate_ra_state; 1: subs x0,x0,#1; b.ne 1b; hint #29; .cfi_negate_ra_state; ret")
	ASM_FUNCTION(loops_after_its_pad, "hint #34; 1: subs x0,x0,#1; b.ne 1b; ret")

	ASM_FUNCTION(copies_x30, "mov x0,x30; ret")
	ASM_FUNCTION(saves_a_context, "stp x29,x30,[x0]; ret")
	ASM_FUNCTION(reads_its_frame_record, "stp x29,x30,[sp,#-16]!; mov x29,sp; bl increments; ldr x0,[x29,#8];"
					     "ldp x29,x30,[sp],#16; ret")
	ASM_FUNCTION(reads_its_slot, "sub sp,sp,#48; str x30,[sp,#24]; ldr x0,[sp,#24]; add sp,sp,#48; ret")
	ASM_FUNCTION(reads_x30_on_a_side_path, "str x30,[sp,#-16]!; b 2f; 1: mov x0,x30; b 3f; 2: cbz x0,1b;"
					       "bl increments; 3: ldr x30,[sp],#16; ret")
	ASM_FUNCTION(reads_x30_once_restored, "str x30,[sp,#-16]!; bl increments; ldr x30,[sp],#16; mov x0,x30; ret")
	ASM_FUNCTION(strips_a_copy, "str x30,[sp,#-16]!; br x1; mov x0,x30; .inst 0xdac143e0; bl increments; ldr x30,[sp],#16; ret")
	ASM_FUNCTION(computes_in_x30, "stp x29,x30,[sp,#-32]!; add x30,x0,#1; b 2f; 1: add x0,x30,x30;"
				      "ldp x29,x30,[sp],#32; ret; 2: str x30,[sp,#16]; ldr x30,[sp,#16]; b 1b")

	ASM_FUNCTION(marked, "stp x0,x1,[sp,#-16]!; mov x9,#1; mov x10,sp\n"
		     MARKER("forms", "8@x0 -4@w1 -8@-7 8@[sp] 8@[sp, 8] 8@[x10, x9, lsl 3] 1@[x10, x9] 8@xzr 8@[x5, #:lo12:table+8]")
		     "add sp,sp,#16; ret")

	ASM_FUNCTION(leaf, ".cfi_startproc; nop; nop; ret; .cfi_endproc")
	ASM_FUNCTION(framed, ".cfi_startproc; stp x29,x30,[sp,#-32]!; .cfi_def_cfa_offset 32; .cfi_offset 29,-32;"
			     ".cfi_offset 30,-24; mov x30,#0; nop; ldp x29,x30,[sp],#32; .cfi_def_cfa_offset 0;"
			     ".cfi_restore 29; .cfi_restore 30; ret; .cfi_endproc"));
/* clang-format on */
void increments(long *counter), marked(long a, long b), leaf(void), framed(void);
long computes_in_x30(long value), loops_after_its_pad(long passes), loops_after_signing(long passes);

long table[2] = {1, 4242};
static struct tally tally;

static void assert_unmovable(const char *target, const char *words)
{
	assert_refused(target, handlers(tally_entry, NULL, &tally), ENOTSUP, words);
}

TEST(the_inside_of_an_exclusive_sequence_is_refused)
{
	assert_unmovable("increments+4", "exclusive");
	assert_unmovable("increments+8", "exclusive");
	assert_unmovable("stores_out_of_line+4", "exclusive");
	assert_unmovable("stores_out_of_line+16", "exclusive");
	assert_refused("increments", (struct probe_opts)PROBE_OPTS(.on_after = tally_entry), ENOTSUP, "exclusive");
}

TEST(the_edges_of_an_exclusive_sequence_take_probes)
{
	long counter = 0;

	count_calls("increments", &tally);
	attach("increments+12", handlers(tally_entry, NULL, &tally));
	attach("stores_out_of_line+8", handlers(tally_entry, NULL, &tally));
	increments(&counter);
	assert_int_equal(counter, 1);
	assert_true(tally.entries >= 2);
	assert_int_equal(tally.returns, 1);
}

TEST(what_cannot_move_is_refused_with_the_reason)
{
	assert_refused("increments+2", handlers(tally_entry, NULL, &tally), EINVAL, "inside an instruction");
	assert_unmovable("has_a_literal+8", "constant");
	assert_unmovable("has_a_literal+12", "constant");
	assert_unmovable("has_prefixes+4", "movprfx");
	assert_unmovable("has_prefixes+8", "prefix");
	assert_unmovable("copies_memory+4", "stay together");
	assert_unmovable("copies_memory+12", "stay together");
	assert_unmovable("has_a_breakpoint+4", "breakpoint");
	assert_unmovable("signs_with_its_pc+4", "own address");
}

TEST(a_loop_after_signing_is_counted_as_one_call)
{
	struct probe *probe = attach("loops_after_signing", (struct probe_opts)PROBE_OPTS());

	assert_int_equal(loops_after_signing(5), 0);
	assert_int_equal(info_of(probe).hits, 1);
}

TEST(an_unguarded_pad_gives_way_when_a_loop_follows_it)
{
	struct probe *probe = count_calls("loops_after_its_pad", &tally);

	assert_int_equal(loops_after_its_pad(5), 0);
	assert_int_equal(tally.entries, 1);
	assert_int_equal(tally.returns, 1);
	assert_int_equal(info_of(probe).trap_sites, 0);
}

TARGET void *asks_for_its_caller(void)
{
	leaf();
	return __builtin_return_address(0);
}

TEST(functions_that_use_their_return_address_are_probed_at_their_exits)
{
	static const char *const names[] = {
		"asks_for_its_caller",	   "copies_x30",	   "saves_a_context",
		"reads_its_frame_record",  "reads_its_slot",	   "reads_x30_on_a_side_path",
		"reads_x30_once_restored", "libc:dl_iterate_phdr", "strips_a_copy",
	};

	for (size_t i = 0; i < sizeof names / sizeof *names; i++)
		assert_at_exits(names[i], true);
}

TEST(x30_as_a_scratch_register_is_no_obstacle)
{
	count_calls("computes_in_x30", &tally);
	assert_int_equal(computes_in_x30(20), 42);
	assert_int_equal(tally.returns, 1);
}

TEST(libc_can_be_probed_with_no_free_address_space_in_reach)
{
	const uint32_t *entry = dlsym(RTLD_DEFAULT, "getppid");
	uintptr_t page = (uintptr_t)entry & -getpagesize();
	Dl_info detour;

	fill_gaps(page - (129 << 20), page + (129 << 20));
	count_calls("libc.so.6:getppid", &tally);
	getppid();
	assert_int_equal(tally.returns, 1);
	entry += *entry >> 26 != 5; /* past a landing pad, to the `b` */
	assert_true(dladdr(entry + ((int32_t)(*entry << 6) >> 6), &detour));
	assert_non_null(strstr(detour.dli_fname, "libprobe.so"));
}

static void copy_arguments(struct probe_hit *hit, void *values)
{
	for (unsigned n = 0; n < 9; n++)
		((long *)values)[n] = (long)probe_arg(hit, n);
}

TEST(marker_arguments_come_in_every_form)
{
	long got[9], expected[9] = {0x1234, -2, -7, 0x1234, 0x1fffffffe, 0x1fffffffe, 0x12, 0, 4242};

	attach("usdt:test:forms", handlers(copy_arguments, NULL, got));
	marked(0x1234, 0x1fffffffe);
	assert_memory_equal(got, expected, sizeof got);
}

static void *frames[16];
static int depth;

static void trace(struct probe_hit *hit, void *data)
{
	depth = probe_backtrace(hit, frames, 16);
}

/* Returns where it was called from. */
TARGET void *call(void (*function)(void))
{
	function();
	return __builtin_return_address(0);
}

TEST(a_backtrace_from_any_instruction_finds_the_callers)
{
	for (size_t i = 0; i < 2 * (3 + 5); i++) {
		void (*function)(void) = i / 2 < 3 ? leaf : framed;
		const char *site = (const char *)function + 4 * (i / 2 < 3 ? i / 2 : i / 2 - 3);
		struct probe *probe = attach_at(site, (struct probe_opts)PROBE_OPTS(.on_entry = i % 2 ? NULL : trace,
										    .on_after = i % 2 ? trace : NULL));
		void *outer = call(function);

		assert_true(depth > 3);
		assert_ptr_equal(frames[0], site);
		assert_in_range((uintptr_t)frames[1], (uintptr_t)call, (uintptr_t)call + 64);
		assert_ptr_equal(frames[2], outer);
		detach(probe);
	}
}

static volatile long samples, complete_samples;
static void *outermost;

static void sample(int signal)
{
	void *found[32];
	int count = backtrace(found, 32); /* NOLINT(bugprone-signal-handler): as profilers do */

	samples++;
	complete_samples += found[count - 1] == outermost;
}

TEST(a_profiler_may_unwind_at_any_moment)
{
	void *found[32];
	int count = backtrace(found, 32);

	outermost = found[count - 1];
	count_calls("framed", &tally);
	attach("leaf", handlers(rude_entry, rude_return, &tally));
	signal(SIGALRM, sample);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
	for (long i = 0; samples < 600; i++)
		call(i % 256 ? framed : leaf);
	signal(SIGALRM, SIG_IGN);
	assert_true(complete_samples > 0);
	assert_int_equal(tally.entries, tally.returns);
}
