/* Code that is easy to misread: rare encodings, the ways to read a return address, and markers' operands. */
#include "support.h"

/* clang-format off */
__asm__(".pushsection .text\n.p2align 4\n"
	ASM_FUNCTION(extracts, "movq %rdi,%xmm0; extrq $8,$16,%xmm0; insertq $8,$8,%xmm0,%xmm0; movq %xmm0,%rax; ret")
	ASM_FUNCTION(rounds, "vfmadd213pd {rz-sae},%zmm2,%zmm1,%zmm4; ret")
	ASM_FUNCTION(apx_imm8, ".byte 0x62,0xf4,0xfc,0x18,0x83,0xc7,5; nop; ret")
	ASM_FUNCTION(apx_imm16, ".byte 0x62,0xf4,0x7d,0x18,0x81,0xc7,1,2; nop; ret")
	ASM_FUNCTION(apx_imm32, ".byte 0x62,0xf4,0xfc,0x18,0x69,0xc7,1,2,3,4; nop; ret")
	ASM_FUNCTION(apx_shld, ".byte 0x62,0xf4,0xfc,0x18,0x24,0xc7,5; nop; ret")
	ASM_FUNCTION(apx_ctest, ".byte 0x62,0xf4,0x84,0x04,0xf7,0xc7,1,2,3,4; nop; ret")
	ASM_FUNCTION(apx_neg, ".byte 0x62,0xf4,0xfc,0x18,0xf7,0xdf; nop; ret")
	ASM_FUNCTION(apx_movabs, ".byte 0xd5,0x18,0xb8,1,2,3,4,5,6,7,8; nop; ret")
	ASM_FUNCTION(apx_imul, ".byte 0xd5,0xc8,0xaf,0x47,8; nop; ret")
	ASM_FUNCTION(checks, "test %edi,%edi; js 1f; ret; 1: .byte 0x67,0x0f,0xb9,0x40,0x02; nop; ret")

	WITH_TABLE(after_a_return, "test %edi,%edi; jz 1f; ret; 1: mov (%rsp),%rax; ret")
	WITH_TABLE(after_a_jump_table, "jmp *%rsi; mov (%rsp),%rax; ret")
	ASM_FUNCTION(after_an_epilogue, "push %rbx; test %edi,%edi; jz 1f; pop %rbx; ret; 1: mov 8(%rsp),%rax; pop %rbx; ret")
	WITH_TABLE(by_cmov, "test %rdi,%rdi; cmove (%rsp),%rax; ret")
	WITH_TABLE(by_insertion, "vpinsrq $1,(%rsp),%xmm0,%xmm0; ret")
	ASM_FUNCTION(by_evex, "push %rbx; vmovq 8(%rsp),%xmm16; pop %rbx; ret")
	WITH_TABLE(in_a_cold_part, "push %rbx; .cfi_def_cfa_offset 16; test %edi,%edi; jz in_a_cold_part.cold;"
		"pop %rbx; .cfi_def_cfa_offset 8; ret")
	WITH_TABLE(in_a_cold_part.cold, ".cfi_def_cfa_offset 16; mov 8(%rsp),%rdi; call abort@plt")
#define ALIGNING(body) "lea 8(%rsp),%r10; .cfi_def_cfa %r10,0; and $-64,%rsp; push -8(%r10); push %rbp; mov %rsp,%rbp;" \
	"push %r10; .cfi_escape 0x0f,3,0x76,0x78,0x06;" body "; pop %r10; .cfi_def_cfa %r10,0; pop %rbp;" \
	"lea -8(%r10),%rsp; .cfi_def_cfa %rsp,8; ret"
	WITH_TABLE(from_a_copy, ALIGNING("mov 8(%rbp),%rax"))

	WITH_TABLE(only_aligns, ALIGNING("nop"))
	WITH_TABLE(only_fences, "lock orq $0,(%rsp); lock addl $0,(%rsp); lea (%rsp),%rax; prefetcht0 (%rsp); ret")
	WITH_TABLE(undescribed_push, "push %rdi; test %edi,%edi; jz 1f; pop %rax; ret; 1: mov (%rsp),%rax; pop %rdi; ret")
	WITH_TABLE(starts_a_child, "test %eax,%eax; jz 1f; ret; 1: pop %rax; call *%rax")
	WITH_TABLE(with_a_plain_cold_part, "push %rbx; .cfi_def_cfa_offset 16; test %edi,%edi;"
		"jz with_a_plain_cold_part.cold; pop %rbx; .cfi_def_cfa_offset 8; ret")
	WITH_TABLE(with_a_plain_cold_part.cold, ".cfi_def_cfa_offset 16; mov (%rsp),%rdi; call abort@plt")

	ASM_FUNCTION(with_no_tables, "push %rbx; test %edi,%edi; jz with_no_tables.cold; pop %rbx; ret")
	ASM_FUNCTION(with_no_tables.cold, "pop %rbx; ret")

	ASM_FUNCTION(marked, MARKER("intel", "-4@5 -8@-7") MARKER("twins", "8@tests(%rip)")
		MARKER("offset", "-4@[rip + offset sides+4] -4@fs:[offset own_sides+4@TPOFF]") "ret")
	".type marked_here,@function\nmarked_here:" MARKER("own_twin", "8@tests(%rip) 8@$0") "nop; nop; nop; nop; ret\n"
	".size marked_here,.-marked_here\n"
	".popsection");
/* clang-format on */
long extracts(long value);
void marked(void);
void marked_here(void);

__attribute__((used)) static int sides[2] = {3, 4};
__attribute__((used)) static __thread int own_sides[2] = {5, 6};

/* The harness has one too. */
__attribute__((used)) static long tests = 9;

static struct tally tally;

TEST(an_instruction_with_two_immediates_is_moved_whole)
{
	long expected;

	if (!__builtin_cpu_supports("sse4a"))
		skip_test("no SSE4a");
	expected = extracts(0x123456);
	become_threaded();
	attach("extracts+5", handlers(tally_entry, NULL, &tally));
	attach("extracts+11", handlers(tally_entry, NULL, &tally));
	assert_int_equal(extracts(0x123456) & 0xffff, expected & 0xffff);
	assert_int_equal(tally.entries, 2);
}

TEST(rare_instructions_have_their_lengths)
{
	assert_refused("extracts+9", handlers(tally_entry, NULL, &tally), EINVAL, "inside an instruction");
	assert_refused("extracts+15", handlers(tally_entry, NULL, &tally), EINVAL, "inside an instruction");
	assert_int_equal(info_of(count_calls("rounds", &tally)).sites, 1);
	assert_int_equal(info_of(attach("checks+5", handlers(tally_entry, NULL, &tally))).sites, 1);
}

TEST(every_way_to_read_the_return_address_is_seen)
{
	static const char *const names[] = {"after_a_return", "after_a_jump_table", "after_an_epilogue",
					    "by_cmov",	      "by_insertion",	    "by_evex",
					    "in_a_cold_part", "from_a_copy"};

	for (size_t i = 0; i < sizeof names / sizeof *names; i++)
		assert_at_exits(names[i], true);
}

TEST(what_only_looks_like_that_takes_a_return_stub)
{
	static const char *const names[] = {
		"only_aligns",	  "only_fences", "undescribed_push", "starts_a_child", "with_a_plain_cold_part",
		"with_no_tables", "libc:clone"};

	for (size_t i = 0; i < sizeof names / sizeof *names; i++)
		assert_at_exits(names[i], false);
}

static void copy_arguments(struct probe_hit *hit, void *values)
{
	for (unsigned n = 0; n < 2; n++)
		((long *)values)[n] = (long)probe_arg(hit, n);
}

TEST(a_markers_plain_number_is_a_constant)
{
	long values[2] = {0};

	attach("usdt:test:intel", handlers(copy_arguments, NULL, values));
	marked();
	assert_int_equal(values[0], 5);
	assert_int_equal(values[1], -7);
}

TEST(a_marker_may_name_variables_as_clang_does_in_intel_syntax)
{
	long values[2] = {0};

	attach("usdt:test:offset", handlers(copy_arguments, NULL, values));
	marked();
	assert_int_equal(values[0], 4);
	assert_int_equal(values[1], 6);
}

TEST(a_marker_in_a_static_function_means_the_variable_of_its_file)
{
	long values[2] = {0};

	attach("usdt:test:own_twin", handlers(copy_arguments, NULL, values));
	marked_here();
	assert_int_equal(values[0], 9);
}

TEST(a_marker_that_names_one_of_several_variables_gives_none_of_them)
{
	long values[2] = {-1, -1};
	struct probe *probe = attach("usdt:test:twins", handlers(copy_arguments, NULL, values));

	marked();
	assert_int_equal(values[0], 0);
	assert_non_null(site_of(probe, 0).inexact);
	assert_null(site_of(attach("usdt:test:intel", handlers(copy_arguments, NULL, values)), 0).inexact);
}

TEST(apx_instructions_have_their_length)
{
	static const struct {
		const char *name;
		int length;
	} cases[] = {{"imm8", 7},   {"imm16", 8}, {"imm32", 10},  {"shld", 7},
		     {"ctest", 10}, {"neg", 6},	  {"movabs", 11}, {"imul", 5}};
	struct probe_opts opts = PROBE_OPTS(.flags = PROBE_FORCE_TRAP);
	char target[32];

	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		for (int at = 1; at < cases[i].length; at++) {
			snprintf(target, sizeof target, "apx_%s+%d", cases[i].name, at);
			assert_refused(target, opts, EINVAL, "inside an instruction");
		}
		snprintf(target, sizeof target, "apx_%s+%d", cases[i].name, cases[i].length);
		attach(target, opts);
	}
}
