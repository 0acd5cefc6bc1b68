/*
 * An unwinder gets out of a detour from each of its instructions. These ISAs have no trap flag, so a breakpoint is put
 * on one instruction after another. On aarch64 our own walker is tried too, wherever the thread can take a hit.
 */
#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unwind.h>

#include "support.h"

/* clang-format off */
#ifdef __aarch64__
#define BREAKPOINT 0xd4200020
#define BEFORE_LITERAL 0xd61f0000 /* br x0 */
#define BRANCH_OFFSET(word) ((int32_t)((word) << 6) >> 4)

__asm__(".pushsection .text\n.p2align 4\n"
	WITH_TABLE(leaf, "ret")
	WITH_TABLE(framed, "stp x29,x30,[sp,#-32]!; .cfi_def_cfa_offset 32; .cfi_offset x29,-32; .cfi_offset x30,-24;"
		".globl calling; calling: bl leaf; ldp x29,x30,[sp],#32; .cfi_def_cfa_offset 0; .cfi_restore x29;"
		".cfi_restore x30; ret")
	".popsection");
#define PUSHING framed
#else
#define BREAKPOINT 0x7fe00008
#define BEFORE_LITERAL 0
#define BRANCH_OFFSET(word) ((int32_t)((word) << 6) >> 6)

__asm__(".pushsection .text\n.p2align 4\n"
	WITH_TABLE(leaf, "blr")
	WITH_TABLE(framed, "mflr 0; .cfi_register 65,0; std 0,16(1); .cfi_offset 65,16;"
		".globl pushing; pushing: stdu 1,-32(1); .cfi_def_cfa_offset 32; .globl calling; calling: bl leaf; nop;"
		"addi 1,1,32; .cfi_def_cfa_offset 0; ld 0,16(1); mtlr 0; .cfi_restore 65; blr")
	/* Calls r3 under a signal frame for the registers at r4, since libgcc does not know qemu-user's. */
	WITH_TABLE(call_as_interrupted, ".cfi_signal_frame; .cfi_return_column 67; mflr 0; std 0,16(1); std 31,-8(1);"
		"stdu 1,-48(1); mr 31,4; .cfi_escape 0x0f,3,0x8f,8,0x06; .cfi_escape 0x10,0,2,0x8f,0;"
		".cfi_escape 0x10,2,2,0x8f,16; .cfi_escape 0x10,31,3,0x8f,0xf8,1; .cfi_escape 0x10,67,3,0x8f,0x80,2;"
		".cfi_escape 0x10,65,3,0x8f,0xa0,2; mr 12,3; mtctr 3; bctrl; addi 1,1,48; ld 31,-8(1); ld 0,16(1);"
		"mtlr 0; blr")
	".popsection");
void call_as_interrupted(void (*function)(void), void *registers);
extern const char pushing[];
#define PUSHING pushing
#endif
/* clang-format on */
void leaf(void), framed(void);
extern const char calling[];

static struct {
	uint32_t *at, word;
	void *caller;
	long stops, found, walks, found_by_walks;
} planted;

static void write_word(uint32_t *at, uint32_t word)
{
	void *page = (void *)((uintptr_t)at & -(uintptr_t)getpagesize());

	assert_int_equal(mprotect(page, getpagesize(), PROT_READ | PROT_WRITE | PROT_EXEC), 0);
	*at = word;
	assert_int_equal(mprotect(page, getpagesize(), PROT_READ | PROT_EXEC), 0);
	__builtin___clear_cache((char *)at, (char *)(at + 1));
}

static __attribute__((noipa)) void call(void (*function)(void))
{
	planted.caller = __builtin_return_address(0);
	function();
	__asm__ volatile("");
}

static _Unwind_Reason_Code find_caller(struct _Unwind_Context *context, void *unused)
{
	if (_Unwind_GetIP(context) != (uintptr_t)planted.caller)
		return _URC_NO_REASON;
	planted.found++;
	return _URC_END_OF_STACK;
}

static void unwind(void)
{
	_Unwind_Backtrace(find_caller, NULL);
}

#ifdef __aarch64__
TARGET void walk(void)
{
	KEEP(planted.walks);
}

static void find_caller_by_walk(struct probe_hit *hit, void *unused)
{
	enum { CALL_BYTES = 128 };
	void *frames[32];
	int count = probe_backtrace(hit, frames, 32);

	planted.walks++;
	for (int i = 1; i < count; i++)
		planted.found_by_walks +=
			(uintptr_t)frames[i - 1] - (uintptr_t)call < CALL_BYTES && frames[i] == planted.caller;
}
#endif

static void on_breakpoint(int signal, siginfo_t *info, void *context)
{
	write_word(planted.at, planted.word);
	planted.stops++;
#ifdef __powerpc64__
	call_as_interrupted(unwind, ((ucontext_t *)context)->uc_mcontext.gp_regs);
#else
	unwind();
	walk();
#endif
}

static void stop_at_each(uint32_t *start, const uint32_t *end, void (*function)(void))
{
	sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_breakpoint, .sa_flags = SA_SIGINFO}, NULL);
	planted.stops = planted.found = planted.walks = planted.found_by_walks = 0;
	for (planted.at = start; planted.at < end; planted.at++) {
		planted.word = *planted.at;
		write_word(planted.at, BREAKPOINT);
		call(function);
		write_word(planted.at, planted.word);
		assert_int_equal(planted.found, planted.stops);
		if (planted.found_by_walks != planted.walks)
			fail_msg("our walker is lost at instruction %td, %08x", planted.at - start, planted.word);
		if (planted.word == BEFORE_LITERAL && planted.at[2] >> 16 == 0)
			planted.at += 2;
	}
	assert_true(planted.stops > 4);
}

static void assert_unwinds(const void *site, struct probe_opts opts, void (*function)(void))
{
	struct probe *probe = attach_at(site, opts);
	struct dl_find_object detour;

	assert_int_equal(_dl_find_object((char *)site + BRANCH_OFFSET(*(const uint32_t *)site), &detour), 0);
	stop_at_each(detour.dlfo_map_start, detour.dlfo_map_end, function);
	detach(probe);
}

TEST(nothing_stops_an_unwinder_in_a_detour)
{
	struct tally tally;
	const struct probe_opts all[] = {PROBE_OPTS(), handlers(tally_entry, NULL, &tally),
					 PROBE_OPTS(.on_after = tally_entry, .data = &tally)};

#ifdef __aarch64__
	attach_at(walk, handlers(find_caller_by_walk, NULL, NULL));
#endif
	for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
		assert_unwinds(leaf, all[i], leaf);
		assert_unwinds(framed, all[i], framed);
		assert_unwinds(PUSHING, all[i], framed);
		assert_unwinds(calling, all[i], framed);
	}
	assert_unwinds(framed, handlers(tally_entry, tally_return, &tally), framed);
}

#ifdef __aarch64__
static void note_link_register(struct probe_hit *hit, void *return_address)
{
	probe_get_register(hit, probe_register("x30"), return_address, sizeof(void *));
}

TEST(nothing_stops_an_unwinder_in_a_return_stub)
{
	struct tally tally;
	uint32_t *in_stub = NULL;
	struct probe *noting = attach_at(calling, handlers(note_link_register, NULL, &in_stub));

	attach_at(framed, handlers(NULL, tally_return, &tally));
	call(framed);
	detach(noting);
	attach_at(walk, handlers(find_caller_by_walk, NULL, NULL));
	stop_at_each(in_stub - 1, in_stub + 7, framed);
	assert_int_equal(planted.walks, planted.stops);
}

/* clang-format off */
__asm__(".pushsection .text\n.p2align 2\n"
	WITH_TABLE(minimal_handler, "mov x0,#0; mov x1,#0; mov x2,#0; mov x3,#0; ret")
	WITH_TABLE(light_handler, "ldr x0,[x0]; mov x1,#0; mov x2,#0; mov x3,#0; ret")
	WITH_TABLE(atomic_handler, "mov x4,#0; mov x14,#0; mov x16,#0; mov x17,#0; ret")
	WITH_TABLE(wide_handler, "mov x5,#0; mov x6,#0; mov x7,#0; mov x17,#0; ret")
	WITH_TABLE(full_handler, "movi v0.16b,#0; movi v1.16b,#0; movi v2.16b,#0; movi v3.16b,#0; ret")
	".popsection");
/* clang-format on */
probe_handler minimal_handler, light_handler, atomic_handler, wide_handler, full_handler;

static void stop_at_each_of(void *function)
{
	uint32_t *end = function;

	while (_Unwind_FindEnclosingFunction((char *)end + 1) == function)
		end++;
	stop_at_each(function, end, framed);
}

TEST(nothing_stops_an_unwinder_in_a_routine_or_its_handler)
{
	enum { SITE_IN_DETOUR = 16 };
	probe_handler *const all[] = {minimal_handler, light_handler, atomic_handler, wide_handler, full_handler};

	attach_at(walk, handlers(find_caller_by_walk, NULL, NULL));
	for (size_t i = 0; i < 3 * sizeof all / sizeof *all; i++) {
		struct probe_opts opts = handlers(all[i / 3], i % 3 ? all[i / 3] : NULL, NULL);
		struct probe *probe;
		void **routines;

		opts.call_data_size = i % 3 == 2 ? 32 : 0;
		probe = attach_at(framed, opts);
		memcpy(&routines, (char *)framed + BRANCH_OFFSET(*(const uint32_t *)framed) + SITE_IN_DETOUR,
		       sizeof routines);
		call(framed);
		stop_at_each_of(all[i / 3]);
		stop_at_each_of(routines[0]);
		if (opts.on_return)
			stop_at_each_of(routines[1]);
		assert_true(planted.walks > 4);
		detach(probe);
	}
}
#endif
