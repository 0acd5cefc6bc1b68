/* Capstone and our own tables as two readers of the instructions that a site moves. */
#include "../readings.h"

#define BYTES(...) CODE_OF(uint8_t, __VA_ARGS__)

/* The first is rdsspq %rcx, a nop without a shadow stack. An addition to a register cannot be locked. */
__asm__(".text\n" ASM_FUNCTION(newer, ".byte 0xf3, 0x48, 0x0f, 0x1e, 0xc9; lea (%rdi,%rdi),%rax; ret"));
__asm__(".text\n" ASM_FUNCTION(unknown, ".byte 0xf0, 0x48, 0x83, 0xc0, 0x01; ret"));
__asm__(".text\n" WITH_TABLE(unknown_second, "push %rbx; .byte 0xf0, 0x48, 0x83, 0xc0, 0x01; pop %rbx; ret"));
__asm__(".text\n" ASM_FUNCTION(disputed, "sysretq; nop; nop; ret"));
long newer(long);
extern const char unknown[], unknown_second[], disputed[];

TEST(an_instruction_that_capstone_lacks_is_moved_and_runs)
{
	assert_moved_without_capstone(newer, newer);
}

TEST(newer_extensions_are_known)
{
	assert_confirmed(BYTES(0xc5, 0xfb, 0x93, 0xc0));	     /* kmovd */
	assert_confirmed(BYTES(0x62, 0xf5, 0x7c, 0x48, 0x58, 0xc1)); /* vaddph */
	assert_confirmed(BYTES(0xc4, 0xe2, 0x7b, 0x49, 0xc0));	     /* tilezero */
	assert_confirmed(BYTES(0x66, 0x0f, 0x3a, 0xce, 0xc1, 0x00)); /* gf2p8affineqb */
	assert_confirmed(BYTES(0x0f, 0x01, 0xe8));		     /* serialize */
	assert_confirmed(BYTES(0x0f, 0xb9, 0x40, 0x16));	     /* ud1 */
}

TEST(branches_that_libc_may_lack_are_confirmed)
{
	assert_confirmed(BYTES(0x67, 0xe8, 1, 2, 3, 4));	     /* a call that the linker relaxed */
	assert_confirmed(BYTES(0x66, 0x66, 0x48, 0xe8, 1, 2, 3, 4)); /* the call of __tls_get_addr */
	assert_confirmed(BYTES(0xf2, 0xe9, 1, 2, 3, 0xf4));	     /* bnd jmp */
	assert_confirmed(BYTES(0x3e, 0xff, 0xe0));		     /* notrack jmp */
	assert_confirmed(BYTES(0xc7, 0xf8, 1, 2, 3, 0xf4));	     /* xbegin */
	assert_confirmed(BYTES(0xe2, 0xf0, 0x67, 0xe3, 0x10));	     /* loop, jecxz */
	assert_confirmed(BYTES(0xf3, 0xc3));			     /* rep ret */
}

TEST(an_instruction_that_neither_knows_is_refused)
{
	assert_site_refused(unknown, UNKNOWN_TO_BOTH);
	assert_not_confirmed(BYTES(0x0f, 0x38, 0x7f, 0xc0), UNKNOWN_TO_BOTH);
}

TEST(every_instruction_of_a_window_is_checked)
{
	assert_refused("unknown_second", handlers(NULL, NULL, NULL), ENOTSUP, UNKNOWN_TO_BOTH);
}

TEST(apx_is_refused)
{
	assert_not_confirmed(BYTES(0xd5, 0x18, 0x89, 0xc0), UNKNOWN_TO_BOTH);			/* REX2 */
	assert_not_confirmed(BYTES(0x62, 0xf4, 0x7c, 0x18, 0x83, 0xc0, 0x01), UNKNOWN_TO_BOTH); /* add, in map 4 */
	assert_not_confirmed(BYTES(0xc4, 0xe7, 0x7b, 0xf8, 0xc0, 1, 2, 3, 4), UNKNOWN_TO_BOTH); /* urdmsr, in map 7 */
}

TEST(a_disagreement_is_refused_every_time)
{
	/* Our tables have no branches that only a kernel can run. */
	assert_site_refused(disputed, "whether the instruction branches");
	/* Capstone 4 gives a jump with an operand-size prefix the length that AMD does, and we give it Intel's. */
	if (CS_API_MAJOR == 4)
		assert_not_confirmed(BYTES(0x66, 0xe9, 0, 0, 0, 0), "disagree about the instruction's length");
}

TEST(text_is_in_att_syntax_or_else_data)
{
	assert_text(BYTES(0x48, 0x89, 0xe5, 0xc3), 3, "movq %rsp, %rbp");
	assert_text(BYTES(0xeb, 0x10), 2, "jmp 0x7f0012340012");
	assert_text(BYTES(0x90), 1, "nop");
	assert_text(BYTES(0x0f, 0x38, 0x7f, 0xc0, 0xc3), 4, ".byte 0x0f, 0x38, 0x7f, 0xc0");
	assert_text(BYTES(0xe9, 0x00), 1, ".byte 0xe9");
}

TEST(a_detour_says_where_its_literals_are)
{
	struct detour_request request = {.address = CODE_ADDRESS, .span = 1, .original = {0x55}};
	struct detour_layout layout;
	uint8_t code[DETOUR_MAX];
	size_t size;

	assert_null(arch_build_detour(&request, CODE_ADDRESS + 4096, code, &size, &layout, NULL));
	assert_int_equal(layout.literals[0], 0);
	assert_null(arch_build_detour(&request, 4096, code, &size, &layout, NULL));
	assert_memory_equal(code + layout.literals[0], &(uint64_t){CODE_ADDRESS + 1}, sizeof(uint64_t));
	assert_int_equal(layout.literals[1], 0);
}
