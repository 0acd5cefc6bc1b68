/* The System V calling convention, and DWARF's register numbers. */
#include "arch/calls.h"

#include <stdio.h>

#include "arch/common/disassembler.h"
#include "base/util.h"
#include "decode.h"

enum { INTEGER_ARGUMENTS = 6, FLOAT_ARGUMENTS = 8 };
enum { DWARF_RDX = 1, DWARF_XMM0 = 17, DWARF_XMM16 = 67 };

static bool is_in_memory(const struct value_shape *shape)
{
	return shape->size > 16 || shape->is_packed || shape->classes & CLASS_LONG_DOUBLE;
}

/* A vector of more than 16 bytes is in a register only if the function was compiled for such registers. */
static bool is_unknown(const struct value_shape *shape)
{
	return shape->form == SHAPE_UNKNOWN ||
	       (shape->classes == CLASS_VECTOR && shape->element_count == 1 && shape->size > 16);
}

static bool fills_one_vector(const struct value_shape *shape)
{
	return shape->element_size == 16 && shape->classes != CLASS_INTEGER;
}

/* Gives each 8 bytes the next register of their class. */
static void place_words(struct call_state *call, const struct value_shape *shape, bool is_result,
			struct placement *placement)
{
	if (fills_one_vector(shape)) {
		placement_add(placement, HOME_REGISTER, DWARF_XMM0 + call->floats++, 16);
		return;
	}
	for (uint64_t at = 0; at < shape->size; at += 8) {
		uint64_t size = MIN(shape->size - at, 8);
		unsigned classes = shape->word_classes[at / 8];

		if (!classes)
			placement_add(placement, HOME_NONE, 0, size);
		else if (!(classes & CLASS_INTEGER))
			placement_add(placement, HOME_REGISTER, DWARF_XMM0 + call->floats++, size);
		else if (!is_result)
			placement_add(placement, HOME_ARGUMENT, call->integers++, size);
		else
			placement_add(placement, call->integers++ ? HOME_REGISTER : HOME_RESULT, DWARF_RDX, size);
	}
}

void arch_place_result(struct call_state *call, const struct value_shape *shape, struct placement *placement)
{
	bool is_on_x87_stack =
		shape->classes == CLASS_LONG_DOUBLE && (shape->size == 16 || shape->form == SHAPE_COMPLEX);

	if (is_unknown(shape)) {
		call->is_lost = true;
	} else if (shape->form == SHAPE_BY_REFERENCE || (is_in_memory(shape) && !is_on_x87_stack)) {
		call->integers++;
		placement->is_indirect = true;
		placement_add(placement, HOME_RESULT, 0, 8);
	} else if (!is_on_x87_stack) {
		place_words(&(struct call_state){0}, shape, true, placement);
	}
}

void arch_place_parameter(struct call_state *call, const struct value_shape *shape, struct placement *placement)
{
	static const struct value_shape pointer = {SHAPE_SCALAR, 8, 8, false, CLASS_INTEGER, {CLASS_INTEGER}, 8, 1};
	struct call_state after = *call;

	if (shape->form == SHAPE_BY_REFERENCE) {
		placement->is_indirect = true;
		shape = &pointer;
	}
	if (is_unknown(shape)) {
		call->is_lost = true;
		return;
	}
	if (!is_in_memory(shape)) {
		place_words(&after, shape, false, placement);
		if (after.integers <= INTEGER_ARGUMENTS && after.floats <= FLOAT_ARGUMENTS) {
			*call = after;
			return;
		}
		placement->count = 0;
	}

	/* Before version 18, clang splits an __int128 that does not fit, and aligns it to only 8 bytes. */
	if (shape->form == SHAPE_SCALAR && shape->classes == CLASS_INTEGER && shape->size == 16) {
		call->is_lost = true;
		return;
	}
	call->stack = align_up(call->stack, MAX(shape->alignment, 8));
	placement_add(placement, HOME_STACK, call->stack, shape->size);
	call->stack += shape->size;
}

bool arch_dwarf_register(uint64_t number, struct dwarf_register *found)
{
	static const struct dwarf_register integers[] = {
		{"rax", -1}, {"rdx", 2}, {"rcx", 3},  {"rbx", -1}, {"rsi", 1},	{"rdi", 0},  {"rbp", -1}, {"rsp", -1},
		{"r8", 4},   {"r9", 5},	 {"r10", -1}, {"r11", -1}, {"r12", -1}, {"r13", -1}, {"r14", -1}, {"r15", -1},
	};
	bool is_low = number - DWARF_XMM0 < 16;

	if (number < COUNT_OF(integers)) {
		*found = integers[number];
		return true;
	}
	if (!is_low && number - DWARF_XMM16 >= 16)
		return false;
	*found = (struct dwarf_register){.argument = -1, .is_vector = true};
	snprintf(found->name, sizeof found->name, "xmm%u",
		 (uint8_t)(is_low ? number - DWARF_XMM0 : number - DWARF_XMM16 + 16));
	return true;
}

int64_t arch_stack_arguments_offset(void)
{
	return 8;
}

static bool is_rax(unsigned reg)
{
	return reg == X86_REG_RAX || reg == X86_REG_EAX || reg == X86_REG_AX || reg == X86_REG_AL || reg == X86_REG_AH;
}

static bool uses_rax(const cs_x86_op *operand)
{
	if (operand->type == X86_OP_MEM)
		return is_rax(operand->mem.base) || is_rax(operand->mem.index);
	return operand->type == X86_OP_REG && is_rax(operand->reg);
}

static bool is_among(const uint16_t *registers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (is_rax(registers[i]))
			return true;
	return false;
}

static enum result_use use_by_operands(const cs_insn *insn)
{
	const cs_detail *detail = insn->detail;
	const cs_x86_op *operands = detail->x86.operands;
	bool is_first = detail->x86.op_count && operands->type == X86_OP_REG && is_rax(operands->reg);
	bool is_replaced = is_first && operands->access == CS_AC_WRITE;

	if (is_first && (insn->id == X86_INS_XOR || insn->id == X86_INS_SUB || insn->id == X86_INS_SBB) &&
	    operands[1].type == X86_OP_REG && operands[1].reg == operands->reg)
		return RESULT_OVERWRITTEN;

	/* A push may only be meant to align the stack. */
	for (size_t i = is_replaced; i < detail->x86.op_count; i++)
		if (uses_rax(&operands[i]))
			return insn->id == X86_INS_PUSH ? RESULT_MAY_BE_READ : RESULT_READ;
	if (is_among(detail->regs_read, detail->regs_read_count))
		return RESULT_READ;
	return is_replaced || is_among(detail->regs_write, detail->regs_write_count) ? RESULT_OVERWRITTEN
										     : RESULT_UNTOUCHED;
}

enum result_use arch_result_use(const uint8_t *code, size_t size)
{
	const cs_insn *second = disassemble(code, size, 0);
	struct memory_operand memory;
	enum result_use use;
	struct insn insn;

	if (!second || !decode((struct code_view){code, size}, 0, &insn))
		return RESULT_MAY_BE_READ;
	use = insn_is_nop(&insn) ? RESULT_UNTOUCHED : use_by_operands(second);
	if (use != RESULT_UNTOUCHED)
		return use;

	/* No argument is passed in it. A jump through the GOT is a call too. */
	if (insn_calls(&insn) || (insn.flow == FLOW_JUMP_INDIRECT && insn_memory(&insn, &memory) && memory.base == RIP))
		return RESULT_OVERWRITTEN;
	return insn.flow == FLOW_RETURN ? RESULT_RETURNED : RESULT_UNTOUCHED;
}

const struct go_convention go_convention = {
	9, 15, DWARF_XMM0, 0, {F_RAX, F_RBX, F_RCX, F_RDI, F_RSI, F_R8, F_R9, F_R10, F_R11}};

/* The destination comes last. A call may pass on a result of one byte. */
unsigned arch_go_effects(const char *text)
{
	const char *operands = strchr(text, ' '), *last = strrchr(text, ' ');
	bool is_test = starts_with(text, "cmp") || starts_with(text, "test") || starts_with(text, "bt");

	if (starts_with(text, "ret"))
		return GO_RETURNS;
	if (!operands || is_test)
		return 0;
	if (starts_with(text, "call") || strcmp(last, " %al") == 0 || strcmp(last, " %ax") == 0)
		return GO_SPOILS_RESULT;
	if (strcmp(last, " %rax") == 0 || strcmp(last, " %eax") == 0)
		return GO_SETS_RESULT;
	return operands - text > 2 && operands[-2] == 's' && strstr(operands, "%xmm0") ? GO_USES_FIRST_FLOAT : 0;
}
