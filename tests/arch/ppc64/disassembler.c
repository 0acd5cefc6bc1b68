/* Capstone and our own tables as two readers of the instructions that a site moves. */
#include "../readings.h"

#define WORDS(...) CODE_OF(uint32_t, __VA_ARGS__)

__asm__(".text\n.p2align 2\n" ASM_FUNCTION(newer, "mtvsrd 0,3; mfvsrd 4,0; add 3,3,4; blr"));
__asm__(".text\n.p2align 2\n" ASM_FUNCTION(unknown, ".long 0x14000000; blr"));
long newer(long);
extern const char unknown[];

TEST(an_instruction_that_capstone_lacks_is_moved_and_runs)
{
	assert_moved_without_capstone(newer, newer);
}

TEST(newer_extensions_are_known)
{
	assert_confirmed(WORDS(0x44000001));		 /* scv */
	assert_confirmed(WORDS(0x4c600004));		 /* lnia */
	assert_confirmed(WORDS(0x4c7fffc5));		 /* addpcis, backwards */
	assert_confirmed(WORDS(0x4e800460));		 /* bctar */
	assert_confirmed(WORDS(0xf4030001));		 /* lxv */
	assert_confirmed(WORDS(0x7c6105e6));		 /* darn */
	assert_confirmed(WORDS(0x04100000, 0xe4600010)); /* pld, pc-relative */
	assert_confirmed(WORDS(0x06000000, 0x38600001)); /* pli */
}

TEST(every_form_of_conditional_branch_is_confirmed)
{
	static const uint16_t displacements[] = {0, 4, 0x7ffc, 0x8000, 0xfffc};
	const uint32_t bc = 0x40000000;

	for (uint32_t condition = 0; condition < 1024; condition++)
		for (size_t i = 0; i < sizeof displacements / sizeof *displacements; i++)
			for (uint32_t absolute_and_link = 0; absolute_and_link < 4; absolute_and_link++)
				assert_confirmed(WORDS(bc | condition << 16 | displacements[i] | absolute_and_link));
}

TEST(an_instruction_that_neither_knows_is_refused)
{
	assert_site_refused(unknown, UNKNOWN_TO_BOTH);
	assert_not_confirmed(WORDS(0x7c000002), UNKNOWN_TO_BOTH);
	assert_not_confirmed(WORDS(0x05800000, 0x38600001), UNKNOWN_TO_BOTH); /* a reserved kind of prefix */
}

TEST(text_is_assembler_or_else_data)
{
	assert_text(WORDS(0x7c0802a6, 0x4e800020), 4, "mflr r0");
	assert_text(WORDS(0x48000010), 4, "b 0x7f0012340010");
	assert_text(WORDS(0x4e800020), 4, "blr");
	assert_text(WORDS(0x14000000), 4, ".long 0x14000000");
	assert_text(WORDS(0x06000000, 0x38600001), 8, ".long 0x06000000, 0x38600001");
	assert_text(WORDS(0x06000000), 4, ".long 0x06000000");
	assert_text(CODE_OF(uint8_t, 1, 2), 2, ".byte 0x01, 0x02");
}
