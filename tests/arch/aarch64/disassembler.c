/* Capstone and our own tables as two readers of the instructions that a site moves. */
#include <sys/auxv.h>

#include "../readings.h"

#define WORDS(...) CODE_OF(uint32_t, __VA_ARGS__)

__asm__(".text\n.p2align 2\n.arch armv8.1-a\n" ASM_FUNCTION(
	newer, "str x0,[sp,#-16]!\n.globl newer_site; newer_site: ldadd x0,x1,[sp]; ldr x0,[sp],#16; ret"));
__asm__(".text\n.p2align 2\n" ASM_FUNCTION(unknown, ".inst 0x02000000; ret"));
long newer(long);
extern const char newer_site[], unknown[];

TEST(an_instruction_that_capstone_lacks_is_moved_and_runs)
{
	if (!(getauxval(AT_HWCAP) & HWCAP_ATOMICS))
		skip_test("the processor lacks LSE");
	assert_moved_without_capstone(newer, newer_site);
}

TEST(newer_extensions_are_known)
{
	assert_confirmed(WORDS(0xc8a07c41)); /* cas */
	assert_confirmed(WORDS(0x2518e3e0)); /* ptrue */
	assert_confirmed(WORDS(0xc00800ff)); /* zero {za} */
	assert_confirmed(WORDS(0xdac10020)); /* pacia */
	assert_confirmed(WORDS(0xd65f0bff)); /* retaa */
	assert_confirmed(WORDS(0xd73f0885)); /* blraa */
	assert_confirmed(WORDS(0x9adf1020)); /* irg */
	assert_confirmed(WORDS(0xd9200800)); /* stg */
	assert_confirmed(WORDS(0x54000050)); /* bc.eq */
}

TEST(an_instruction_that_neither_knows_is_refused)
{
	assert_site_refused(unknown, UNKNOWN_TO_BOTH);
	assert_not_confirmed(WORDS(0xffffffff), UNKNOWN_TO_BOTH);
	assert_not_confirmed(WORDS(0x00010000), UNKNOWN_TO_BOTH);
	assert_not_confirmed(WORDS(0xdc000000), UNKNOWN_TO_BOTH); /* among the literal loads */
}

TEST(text_is_assembler_or_else_data)
{
	assert_text(WORDS(0xa9be7bfd, 0xd65f03c0), 4, "stp x29, x30, [sp, #-0x20]!");
	assert_text(WORDS(0x14000004), 4, "b #0x7f0012340010");
	assert_text(WORDS(0xd65f03c0), 4, "ret");
	assert_text(WORDS(0x02000000), 4, ".inst 0x02000000");
	assert_text(CODE_OF(uint8_t, 1, 2), 2, ".byte 0x01, 0x02");
}

TEST(a_detour_says_where_its_literals_are)
{
	static const struct hot_site site;
	struct detour_request request = {&site, CODE_ADDRESS, .span = 4, .original = {0x1f, 0x20, 0x03, 0xd5}};
	struct detour_layout layout;
	uint8_t code[DETOUR_MAX];
	size_t size;

	assert_null(arch_build_detour(&request, CODE_ADDRESS + 4096, code, &size, &layout, NULL));
	assert_memory_equal(code + layout.literals[0], &(uint64_t){(uintptr_t)&site}, sizeof(uint64_t));
	assert_int_equal(layout.literals[1], 0);
}
