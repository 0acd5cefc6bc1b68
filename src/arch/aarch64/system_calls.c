#include "arch/system_calls.h"

#include <string.h>

#include "decode.h"

#define SETUP_MAX 12 /* instructions from the load of a call's number to the call */
#define WORD_SVC_0 0xd4000001
#define MOVZ_X8 0x52800008 /* or w8 */
#define MOVZ_MASK 0x7fe0001f
#define WORD_MOV_X5_X7 0xaa0703e5
#define WORD_RETURN 0xd65f03c0
#define WORD_MRS_X0_THREAD 0xd53bd040
#define WORD_MSR_THREAD_X0 0xd51bd040
#define WORD_SUB_X0 0xd1000000
#define WORD_MOV_X0_MINUS_1 0x92800000
#define WORD_MOVZ_HIGH 0xd2a00000
#define WORD_MOVK_LOW 0xf2800000
#define WORD_NEG_W 0x4b0003e0
#define MOVE_MASK 0xffe00000
#define ERROR_WORDS 8 /* of glibc's __syscall_error() */
#define MUSL_THREAD_MAX 256

const char *const arch_system_call_registers[] = {"x8", "x0", "x1", "x2", "x3", "x4"};
const size_t arch_system_call_size = 4;

static uint32_t word_at(struct code_view code, size_t offset)
{
	uint32_t word;

	memcpy(&word, code.bytes + offset, sizeof word);
	return word;
}

size_t arch_find_system_call(struct code_view text, size_t offset)
{
	for (offset += -(text.address + offset) % 4; offset + 4 <= text.size; offset += 4)
		if (word_at(text, offset) == WORD_SVC_0)
			return offset;
	return text.size;
}

/* In any field that can name a result: the first, the base of a load, or the second of a pair. */
static bool may_write_number(uint32_t word)
{
	return (word & 31) == 8 || (word >> 5 & 31) == 8 || (word >> 10 & 31) == 8;
}

long arch_system_call_number(struct code_view function, size_t offset)
{
	struct insn insn;

	for (size_t back = 0; back < SETUP_MAX && offset && !arch_branches_to(function, offset); back++) {
		offset -= 4;
		if (!decode(function, offset, &insn) || !insn_falls_through(&insn) || insn_calls(&insn))
			break;
		if (may_write_number(insn.word))
			return (insn.word & MOVZ_MASK) == MOVZ_X8 ? (long)(uint16_t)(insn.word >> 5) : ANY_SYSTEM_CALL;
	}
	return ANY_SYSTEM_CALL;
}

bool arch_is_cancellable_call(struct code_view text, size_t offset)
{
	return offset >= 4 && offset + 8 <= text.size && word_at(text, offset - 4) == WORD_MOV_X5_X7 &&
	       word_at(text, offset + 4) == WORD_RETURN;
}

void arch_end_system_call(struct frame *frame, const uint8_t *instruction, long result)
{
	(void)instruction;
	frame->hit.arg[0] = result;
}

/* The linker has made two moves of the offset's load. The compiler orders the instructions as it likes. */
static int32_t errno_stored_by(struct code_view text, size_t offset)
{
	bool reads_thread = false, negates = false, fails = false;
	uint32_t value = 0;

	for (size_t i = 0; i < ERROR_WORDS; i++) {
		uint32_t word = word_at(text, offset + 4 * i);

		if (word == WORD_RETURN)
			return reads_thread && negates && fails ? (int32_t)value : 0;
		reads_thread |= (word & ~31U) == WORD_MRS_X0_THREAD;
		negates |= (word & 0xffe0ffe0) == WORD_NEG_W;
		fails |= word == WORD_MOV_X0_MINUS_1;
		if ((word & MOVE_MASK) == WORD_MOVZ_HIGH || (word & MOVE_MASK) == WORD_MOVK_LOW)
			value |= (uint32_t)(uint16_t)(word >> 5) << ((word & MOVE_MASK) == WORD_MOVZ_HIGH ? 16 : 0);
	}
	return 0;
}

bool arch_keeps_thread_pointer(struct code_view text)
{
	for (size_t at = 0; at + 4 <= text.size; at += 4)
		if ((word_at(text, at) & ~31U) == WORD_MSR_THREAD_X0)
			return true;
	return false;
}

int32_t arch_find_glibc_errno(struct code_view text)
{
	int32_t offset = 0;

	for (size_t at = 0; !offset && at + 4 * (size_t)ERROR_WORDS <= text.size; at += 4)
		if ((word_at(text, at) & MOVE_MASK) == WORD_MOVZ_HIGH)
			offset = errno_stored_by(text, at);
	return offset;
}

/* pthread_self() has the same form, and subtracts a multiple of 8. */
int32_t arch_find_musl_errno(struct code_view text)
{
	for (size_t at = 0; at + 12 <= text.size; at += 4) {
		uint32_t next = word_at(text, at + 4), amount = (next ^ WORD_SUB_X0) >> 10;

		if (word_at(text, at) == WORD_MRS_X0_THREAD && next % 1024 == 0 && amount < MUSL_THREAD_MAX &&
		    amount % 8 == 4 && word_at(text, at + 8) == WORD_RETURN)
			return -(int32_t)amount;
	}
	return 0;
}

/* A hit does not restore it. */
void arch_keep_thread_pointer(struct frame *frame)
{
	(void)frame;
}
