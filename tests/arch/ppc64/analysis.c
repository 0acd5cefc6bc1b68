/* What the back end concludes from reading code, operands, and the registers of a stopped thread. */
#include "arch/arch.h"
#include "arch/ptrace_call.h"
#include "support.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define PROLOGUE "mflr 0; std 0,16(1); stdu 1,-32(1);"
#define EPILOGUE "addi 1,1,32; ld 0,16(1); mtlr 0; blr;"

/* A piece of code. It is never run. */
#define CODE(text)                                                                                                  \
	({                                                                                                          \
		const uint8_t *const *bounds;                                                                       \
		__asm__(".pushsection .text.samples,\"ax\"\n.machine push\n.machine power10\n.p2align 6\n"          \
			"80:" text "\n81:\n.machine pop\n.section .data.rel.ro\n.p2align 3\n82: .quad 80b,81b\n"    \
			".popsection\nbcl 20,31,83f\n83: mflr %0\naddis %0,%0,(82b-83b)@ha\naddi %0,%0,(82b-83b)@l" \
			: "=b"(bounds)                                                                              \
			:                                                                                           \
			: "lr");                                                                                    \
		(struct code_view){bounds[0], bounds[1] - bounds[0], (uintptr_t)bounds[0]};                         \
	})

static struct code_view readable;

static size_t read_sample(uintptr_t address, uint8_t *bytes, size_t size)
{
	size_t at = address - readable.address;

	size = at >= readable.size ? 0 : size < readable.size - at ? size : readable.size - at;
	memcpy(bytes, (const void *)address, size);
	return size;
}

static int path_of(struct code_view code)
{
	readable = code;
	return arch_classify_handler((probe_handler *)code.address, read_sample);
}

#define assert_path(path, text) assert_int_equal(path_of(CODE(text)), path)

TEST(handlers_that_ignore_their_hit_are_minimal)
{
	assert_path(PATH_MINIMAL, "blr");
	assert_path(PATH_MINIMAL,
		    "addis 2,12,1; addi 2,2,8; nop; 1: ldarx 9,0,4; addi 9,9,1; stdcx. 9,0,4; bne 1b; blr");
	assert_path(PATH_MINIMAL, "mftb 9; ld 10,-0x7000(13); cmpdi 10,0; beqlr; pstd 9,80b@pcrel; blr");
}

TEST(handlers_that_only_read_their_hit_are_light)
{
	assert_path(PATH_LIGHT, "ld 9,0(3); std 9,0(4); blr");
	assert_path(PATH_LIGHT, "ld 3,96(3); std 4,0(3); blr");
	assert_path(PATH_LIGHT, "li 3,0; std 3,0(4); blr");
}

TEST(handlers_that_may_change_their_hit_or_more_registers_are_wide)
{
	assert_path(PATH_WIDE, "std 4,0(3); blr");
	assert_path(PATH_WIDE, "mr 9,3; std 4,0(9); blr");
	assert_path(PATH_WIDE, "std 3,-8(1); ld 9,-8(1); std 4,0(9); blr");
	assert_path(PATH_WIDE, "ldu 9,8(3); std 4,0(3); blr");
	assert_path(PATH_WIDE, "beq 1f; li 3,0; 1: std 4,0(3); blr");
	assert_path(PATH_WIDE, "ld 9,80(3); ld 9,0(9); blr");
	assert_path(PATH_WIDE, "ldx 9,3,4; blr");
	assert_path(PATH_WIDE, "li 0,1; blr");
	assert_path(PATH_WIDE, "li 11,1; blr");
	assert_path(PATH_WIDE, "ldu 9,8(5); blr");
	assert_path(PATH_WIDE, "sradi 9,9,1; blr");
	assert_path(PATH_WIDE, "addic 9,9,-1; blr");
	assert_path(PATH_WIDE, "sc; blr");
	assert_path(PATH_WIDE, PROLOGUE "bl 1f; nop;" EPILOGUE "1:" PROLOGUE "beq 2f; bl 1b; 2:" EPILOGUE);
	assert_path(PATH_WIDE, "b 1f; fmr 1,2; 1: li 5,0; blr");
}

TEST(vector_and_floating_point_state_anywhere_means_the_full_detour)
{
	assert_path(PATH_FULL, "lfd 0,0(4); blr");
	assert_path(PATH_FULL, "mtvsrd 0,9; blr");
	assert_path(PATH_FULL, "lxv 0,0(4); blr");
	assert_path(PATH_FULL, "plxv 0,0(4); blr");
	assert_path(PATH_FULL, "plfd 0,0(4); blr");
	assert_path(PATH_FULL, "plxsd 0,0(4); blr");
	assert_path(PATH_FULL, "vspltisw 0,0; blr");
	assert_path(PATH_FULL, "vmsumudm 0,0,0,0; blr");
	assert_path(PATH_FULL, "mtfsb1 31; blr");
	assert_path(PATH_FULL, "xxsetaccz 0; blr");
	assert_path(PATH_FULL, "mtspr 256,9; blr");
	assert_path(PATH_FULL, "beqlr; xxlxor 0,0,0; blr");
	assert_path(PATH_FULL, "bdnz 1f; blr; 1: xxlxor 0,0,0; blr");
	assert_path(PATH_FULL, PROLOGUE "bl 1f;" EPILOGUE "1: b 2f; blr; 2: fmr 1,2; blr");
	assert_path(PATH_FULL, PROLOGUE "bl 1f; fmr 1,2;" EPILOGUE "1: blr");
}

TEST(control_flow_that_cannot_be_followed_means_the_full_detour)
{
	assert_path(PATH_FULL, "mtctr 4; bctr");
	assert_path(PATH_FULL, PROLOGUE "mtctr 4; bctrl;" EPILOGUE);
	assert_path(PATH_FULL, "mtlr 4; blr");
	assert_path(PATH_FULL, "beq 1f; mtlr 4; 1: blr");
	assert_path(PATH_FULL, "mflr 9; addi 9,9,8; mtlr 9; blr");
	assert_path(PATH_FULL, "bcl 20,31,1f; fmr 1,2; 1: blr");
	assert_path(PATH_FULL, "bl 1f; 1: blr");
	assert_path(PATH_FULL, PROLOGUE "std 4,48(1);" EPILOGUE);
	assert_path(PATH_FULL, PROLOGUE "stw 4,52(1);" EPILOGUE);
	assert_path(PATH_FULL, PROLOGUE "ld 0,24(1); mtlr 0; blr");
	assert_path(PATH_FULL, "mflr 0; std 0,16(1); bl 1f; ld 0,16(1); mtlr 0; blr; 1: std 4,16(1); blr");
	assert_path(PATH_FULL, PROLOGUE "mtlr 4; blrl;" EPILOGUE);
	assert_path(PATH_FULL, "b .+4096");
	assert_path(PATH_FULL, "nop");
	assert_path(PATH_FULL, ".long 0; blr");
	assert_path(PATH_FULL, "scv 0; blr");
	assert_path(PATH_FULL, "mr 13,4; blr");
}

static void note_jump(void *last, uintptr_t target)
{
	*(uintptr_t *)last = target;
}

static uintptr_t last_jump;

#define FACTS(text) arch_scan_function(CODE(text), NULL, 0, note_jump, &last_jump)
#define assert_reads_caller(text) assert_true(FACTS(text) & FACT_READS_CALLER)
#define assert_only_returns(text) assert_false(FACTS(text) & FACT_READS_CALLER)

TEST(saving_and_restoring_the_return_address_is_not_reading_it)
{
	assert_only_returns(PROLOGUE "bl .+4096; nop;" EPILOGUE);
	assert_only_returns("mflr 0; stdu 1,-64(1); std 0,80(1); bl .+4096; ld 1,0(1); ld 0,16(1); mtlr 0; b .+4096");
	assert_only_returns("stdu 1,-48(1); mflr 9; std 9,64(1); scv 0; ld 9,64(1); mtlr 9; addi 1,1,48; b .+4096");
	assert_only_returns("mflr 0; bcl 20,31,1f; 1: mflr 3; mtlr 0; addi 3,3,8; blr");
	assert_only_returns("mflr 0; hashst 0,-8(1); hashchk 0,-8(1); mtlr 0; blr");
	assert_only_returns("mflr 0; bl .+4096; stdu 1,-64(1); li 0,1; add 3,3,0; addi 1,1,64; b .+4096");
	assert_only_returns("std 30,-16(1); std 31,-8(1); std 0,16(1); blr");
	assert_only_returns(PROLOGUE "subfe 0,0,0; mr 3,0;" EPILOGUE);
	assert_only_returns("blr; .long 0; mflr 3; blr");
	assert_only_returns("mflr 0; std 0,16(1); beq 1f; ld 28,16(1); mtlr 28; bl .+4096; 1: cmpdi 28,0; blr");
}

TEST(any_other_use_of_the_return_address_is_reading_it)
{
	assert_reads_caller("mflr 3; blr");
	assert_reads_caller("mflr 5; b .+4096");
	assert_reads_caller("mflr 0; std 0,0(3); blr");
	assert_reads_caller("mflr 0; std 0,-8(1); blr");
	assert_reads_caller("mflr 9; mtvsrd 0,9; blr");
	assert_reads_caller(PROLOGUE "mr 4,0; bl .+4096;" EPILOGUE);
	assert_reads_caller(PROLOGUE "bl .+4096; ld 3,48(1);" EPILOGUE);
	assert_reads_caller(PROLOGUE "bl .+4096; lwz 3,48(1);" EPILOGUE);
	assert_reads_caller(PROLOGUE "ld 9,0(1); ld 3,16(9);" EPILOGUE);
	assert_reads_caller("mflr 31; b 2f; 1: cmpd 31,3; blr; 2: bdnz 1b; blr");
	assert_reads_caller("mflr 9; bctr; .long 8, 12; blr; std 9,0(3); blr");
	assert_reads_caller("ld 31,-8(1); ld 0,16(1); mtlr 0; blr");
	assert_reads_caller("mflr 28; std 28,16(1); mtlr 28; bl .+4096; cmpdi 28,0; blr");
	assert_reads_caller("mflr 0; std 0,16(1); ld 28,16(1); bl .+4096; cmpdi 28,0; blr");
}

#define LARGE_FRAME "mflr 0; std 0,16(1); lis 0,-2; ori 0,0,32768; stdux 1,1,0;"
#define CHAINED_EPILOGUE "ld 1,0(1); ld 0,16(1); mtlr 0; blr;"

TEST(a_read_is_seen_in_a_switch_in_a_large_frame_and_after_alloca)
{
	assert_reads_caller(PROLOGUE "bctr; .long 4; std 0,0(3);" EPILOGUE);
	assert_only_returns(PROLOGUE "bctr; .long 4; li 0,1; std 0,0(3);" EPILOGUE);
	assert_reads_caller(PROLOGUE "bctr; std 0,0(3);" EPILOGUE); /* clang's table lies among the data */
	assert_only_returns(PROLOGUE "bctr; li 0,1; std 0,0(3);" EPILOGUE);
	assert_reads_caller(LARGE_FRAME "lis 3,1; ori 3,3,32784; ldx 3,1,3;" CHAINED_EPILOGUE);
	assert_only_returns(LARGE_FRAME "lis 3,1; ori 3,3,32760; ldx 3,1,3;" CHAINED_EPILOGUE);
	assert_reads_caller(PROLOGUE "mr 31,1; stdux 9,1,4; ld 3,48(31);" CHAINED_EPILOGUE);
	assert_only_returns(PROLOGUE "mr 31,1; stdux 9,1,4; ld 3,24(31);" CHAINED_EPILOGUE);
}

TEST(an_unwind_row_may_come_before_its_instruction)
{
	static const struct cfa_row rows[] = {{0, 0, 1}, {4, 32, 1}};

	assert_false(arch_scan_function(CODE(PROLOGUE "bl .+4096;" EPILOGUE), rows, 2, note_jump, &last_jump) &
		     FACT_READS_CALLER);
}

TEST(jumps_that_leave_a_function_are_reported)
{
	struct code_view code = CODE("beq .+64; bl .+128; blr");

	assert_int_equal(arch_scan_function(code, NULL, 0, note_jump, &last_jump), 0);
	assert_int_equal(last_jump, code.address + 64);
	assert_int_equal(FACTS("bctr"), FACT_JUMPS_UNKNOWN);
	assert_int_equal(FACTS("blr; .long 0; pld 12,80b@pcrel; mtctr 12; bctr"), FACT_JUMPS_UNKNOWN);
	assert_int_equal(FACTS("mtctr 12; bctr; mflr 0; std 0,8(1); blr"), FACT_JUMPS_UNKNOWN);
	assert_int_equal(FACTS("bctrl; nop"), FACT_FALLS_THROUGH);
}

TEST(linker_stubs_are_not_functions)
{
	assert_true(arch_is_plt(CODE("std 2,24(1); addis 12,2,1; ld 12,8(12); mtctr 12; bctr")));
	assert_true(arch_is_plt(CODE("pld 12,80b@pcrel; mtctr 12; bctr")));
	assert_true(arch_is_plt(CODE("std 2,24(1); b .+4096")));
	assert_true(arch_is_plt(CODE("mflr 0; bcl 20,31,1f; 1: mflr 11; mtlr 0; ld 12,0(11); mtctr 12; bctr")));
	assert_true(arch_is_plt(CODE("ld 0,0(3); ld 12,8(3); cmpdi 0,0; mr 0,3; add 3,12,13; beqlr")));
	assert_false(arch_is_plt(CODE("b .+4096")));
	assert_false(arch_is_plt(CODE("ld 12,0(3); mtctr 12; bctr")));
	assert_false(arch_is_plt(CODE(PROLOGUE "mtctr 12; bctrl;" EPILOGUE)));
}

static size_t entry_of(struct code_view code, int st_other)
{
	uint8_t entry;

	return arch_entry_offset(code, st_other < 0 ? NULL : &(Elf64_Sym){.st_other = st_other << 5}, &entry);
}

TEST(the_local_entry_comes_from_the_symbol_or_else_the_code)
{
	struct code_view usual = CODE("addis 2,12,3; addi 2,2,-8; nop; nop; blr");

	assert_int_equal(entry_of(usual, 0), 0);
	assert_int_equal(entry_of(usual, 1), 0);
	assert_int_equal(entry_of(usual, 3), 8);
	assert_int_equal(entry_of(usual, 4), 16);
	assert_int_equal(entry_of(usual, 6), 0);
	assert_int_equal(entry_of(usual, -1), 8);
	assert_int_equal(entry_of(CODE("lis 2,0x1002; addi 2,2,8; blr"), -1), 8);
	assert_int_equal(entry_of(CODE("ld 2,-8(12); add 2,2,12; blr"), -1), 8);
	assert_int_equal(entry_of(CODE("addis 9,12,3; addi 9,9,8; blr"), -1), 0);
}

TEST(marker_operands)
{
	static const struct {
		const char *text, *base, *index;
		int64_t offset;
		bool memory;
	} good[] = {
		{"3", "r3"},
		{"0", "r0"},
		{"%r31", "r31"},
		{"i-5", NULL, NULL, -5},
		{"-16(1)", "sp", NULL, -16, true},
		{"8(r9)", "r9", NULL, 8, true},
		{"9,10", "r9", "r10", 0, true},
		{"0,9", NULL, "r9", 0, true},
	};
	static const char *const bad[] = {"", "32", "i", "8(", "8(9", "8(9)x", "9,", "x@got@l(9)", "-1", "f1"};
	struct operand operand;

	assert_true(arch_parse_operand("x+8@tprel@l(9)", &operand));
	assert_true(operand.per_thread && operand.base < 0 && operand.offset == 8);
	assert_string_equal(operand.symbol, "x");
	for (size_t i = 0; i < COUNT(good); i++) {
		assert_true(arch_parse_operand(good[i].text, &operand));
		assert_int_equal(operand.base, good[i].base ? arch_register_number(good[i].base) : -1);
		assert_int_equal(operand.index, good[i].index ? arch_register_number(good[i].index) : -1);
		assert_int_equal(operand.offset, good[i].offset);
		assert_int_equal(operand.memory, good[i].memory);
	}
	for (size_t i = 0; i < COUNT(bad); i++)
		assert_false(arch_parse_operand(bad[i], &operand));
}

static struct remote_registers stopped_after(uint64_t trap, int64_t r3, uint64_t cr)
{
	return (struct remote_registers){
		{[PT_R0] = 162, [PT_R1] = 4096, [PT_R3] = r3, [PT_NIP] = 64, [PT_CCR] = cr, [PT_TRAP] = trap}};
}

TEST(only_an_interrupted_sc_or_scv_is_started_again)
{
	enum { SC = 0xc00, SCV = 0x3000, TIMER = 0x900, FAILED = 0x10000000, RESTART = 512, RESTART_UNHANDLED = 514 };
	const struct {
		struct remote_registers registers;
		long syscall, r3;
	} stops[] = {
		{stopped_after(SC, EINTR, FAILED), 162, RESTART_UNHANDLED},
		{stopped_after(SC, RESTART, FAILED), 162, RESTART},
		{stopped_after(SC, EINTR, 0), -1, EINTR},
		{stopped_after(SC, EAGAIN, FAILED), -1, EAGAIN},
		{stopped_after(SCV, -EINTR, 0), 162, -RESTART_UNHANDLED},
		{stopped_after(SCV, -RESTART, 0), 162, -RESTART},
		{stopped_after(SCV, EINTR, FAILED), -1, EINTR},
		{stopped_after(TIMER, EINTR, FAILED), -1, EINTR},
	};
	const struct remote_syscall before = {.number = 162};

	for (size_t i = 0; i < COUNT(stops); i++) {
		struct remote_registers registers = stops[i].registers;
		struct remote_place place = arch_remote_place(&registers, &before);

		assert_int_equal(place.syscall, stops[i].syscall);
		assert_int_equal(place.pc, 64);
		assert_int_equal(place.stack, 4096 - 512);
		arch_remote_restart(&registers, &before);
		assert_int_equal(arch_remote_result(&registers), stops[i].r3);
	}
}
