#include "arch/system_calls.h"

#include "decode.h"

#define SETUP_MAX 12 /* instructions from the load of a call's number to the call */
#define WORD_SC_0 0x44000002
#define WORD_SCV_0 0x44000001
#define ADDI 14 /* with r0 as its base, it loads a constant */
#define WORD_MR_R8_R10 0x7d485378
#define WORD_RETURN 0x4e800020
#define WORD_LI_R3_MINUS_1 0x3860ffff
#define WORD_STW_R10_AT_R9 0x91490000
#define HALF_ADDI_R9_R13 0x392d
#define HALF_ADDI_R3_R13 0x386d
#define WORD_ADDI_R13 0x39a00000
#define ADDI_TARGET_MASK 0xffe00000
#define WORD_OR_R13 0x7c0d0378 /* which is also mr */
#define OR_TARGET_MASK 0xfc1f07ff
#define CR0_OVERFLOW (1U << 28)
#define TCB_END (-0x7000)
#define MUSL_THREAD_MAX 256

const char *const arch_system_call_registers[] = {"r0", "r3", "r4", "r5", "r6", "r7"};
const size_t arch_system_call_size = 4;

size_t arch_find_system_call(struct code_view text, size_t offset)
{
	for (offset += -(text.address + offset) % 4; offset + 4 <= text.size; offset += 4)
		if (word_at(text, offset) == WORD_SC_0 || word_at(text, offset) == WORD_SCV_0)
			return offset;
	return text.size;
}

/* A result is named by the first register field or by the second. */
static bool may_write_number(uint32_t word)
{
	return !(word >> 21 & 31) || (!(word >> 16 & 31) && word >> 26 != ADDI);
}

long arch_system_call_number(struct code_view function, size_t offset)
{
	struct insn insn;

	for (size_t back = 0; back < SETUP_MAX && offset && !arch_branches_to(function, offset); back++) {
		offset -= 4;
		if (!decode(function, offset, &insn) || !insn_falls_through(&insn) || insn_calls(&insn))
			break;
		if (may_write_number(insn.word))
			return insn.word >> 16 == ADDI << 10 ? (long)(uint16_t)insn.word : ANY_SYSTEM_CALL;
	}
	return ANY_SYSTEM_CALL;
}

bool arch_is_cancellable_call(struct code_view text, size_t offset)
{
	return offset >= 4 && word_at(text, offset - 4) == WORD_MR_R8_R10;
}

/* `sc` tells of an error by a flag, and `scv` by the sign. */
void arch_end_system_call(struct frame *frame, const uint8_t *instruction, long result)
{
	bool has_flag = word_at((struct code_view){instruction, 4, 0}, 0) == WORD_SC_0;

	frame->hit.arg[0] = has_flag && result < 0 ? -result : result;
	if (has_flag)
		frame->cr = (frame->cr & ~(uint64_t)CR0_OVERFLOW) | (result < 0 ? CR0_OVERFLOW : 0);
}

/* r13 has no other use. It is set by a move, or by adding the ABI's offset to a TCB's address. */
bool arch_keeps_thread_pointer(struct code_view text)
{
	for (size_t at = 0; at + 4 <= text.size; at += 4)
		if ((word_at(text, at) & OR_TARGET_MASK) == WORD_OR_R13 ||
		    ((word_at(text, at) & ADDI_TARGET_MASK) == WORD_ADDI_R13 && (int16_t)word_at(text, at) >= -TCB_END))
			return true;
	return false;
}

/* The end of __syscall_error(). */
int32_t arch_find_glibc_errno(struct code_view text)
{
	for (size_t at = 0; at + 16 <= text.size; at += 4)
		if (word_at(text, at) == WORD_LI_R3_MINUS_1 && word_at(text, at + 4) >> 16 == HALF_ADDI_R9_R13 &&
		    word_at(text, at + 8) == WORD_STW_R10_AT_R9 && word_at(text, at + 12) == WORD_RETURN)
			return (int16_t)word_at(text, at + 4);
	return 0;
}

/* pthread_self() has the same form, and adds a multiple of 8. */
int32_t arch_find_musl_errno(struct code_view text)
{
	for (size_t at = 0; at + 8 <= text.size; at += 4) {
		int32_t offset = (int16_t)word_at(text, at);

		if (word_at(text, at) >> 16 == HALF_ADDI_R3_R13 && offset < TCB_END &&
		    offset > TCB_END - MUSL_THREAD_MAX && offset % 8 && word_at(text, at + 4) == WORD_RETURN)
			return offset;
	}
	return 0;
}

void arch_keep_thread_pointer(struct frame *frame)
{
	frame->high[13 - 11] = arch_thread_pointer();
}
