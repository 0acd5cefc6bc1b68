#include "prologue.h"

#include "base/util.h"
#include "opcodes.h"

#define OP_XOR_STORE 0x31
#define ALIGNING_BYTES 8

static const uint8_t frame_setup[] = {0x55, 0x48, 0x89, 0xe5}; /* push %rbp; mov %rsp,%rbp */

static bool moves_stack_pointer(const struct insn *insn)
{
	return (insn_is(insn, OP_ALU_IMM) || insn_is(insn, OP_ALU_IMM8)) && insn_rm_is_register(insn) &&
	       insn_rm(insn) == RSP && !(insn->rex & REX_BIT_B);
}

static bool copies(const struct insn *insn)
{
	return insn_is(insn, OP_MOV_STORE) || insn_is(insn, OP_MOV_STORE_BYTE) ||
	       (insn->map == MAP_0F && insn->opcode == OP_0F_MOVUPS_STORE);
}

static bool builds_frame(const struct insn *insn)
{
	struct memory_operand memory;

	return moves_stack_pointer(insn) || insn_is_with_register(insn, OP_PUSH) ||
	       (copies(insn) && insn_memory(insn, &memory) && memory.base == RBP);
}

/* LLVM gives no line to what only copies, spills or clears a register. */
static bool has_no_line(const struct insn *insn)
{
	struct memory_operand memory;

	if (!insn_rm_is_register(insn))
		return copies(insn) && insn_memory(insn, &memory) && memory.base == RSP;
	return copies(insn) || (insn->map == MAP_0F && insn->opcode == OP_0F_MOVAPS_LOAD) ||
	       (insn->map == MAP_ONE_BYTE && insn->opcode == OP_XOR_STORE && insn_rm(insn) == insn_extension(insn));
}

/* After a frame's setup, this is the first statement's: its result, or the count of a call's vector arguments. */
static bool clears_eax(const struct insn *insn)
{
	return insn->length == 2 && memcmp(insn->bytes, "\x31\xc0", 2) == 0;
}

/* gcc's frames are multiples of 16 bytes, so this is the first statement's, ahead of a push of an argument. */
static bool aligns_arguments(const struct insn *insn)
{
	return moves_stack_pointer(insn) && insn_immediate(insn) == ALIGNING_BYTES;
}

static bool sets_frame(struct code_view function)
{
	return function.size >= sizeof frame_setup && memcmp(function.bytes, frame_setup, sizeof frame_setup) == 0;
}

static size_t likeliest_size(const struct plan_input *input)
{
	struct code_view function = {input->original, input->readable, input->address};
	bool has_frame = sets_frame(function), is_from_llvm = input->is_from_llvm;
	size_t size = has_frame ? sizeof frame_setup : 0;
	struct insn insn;

	if (!input->has_lines || (!has_frame && !is_from_llvm))
		return size;
	while (size < ARCH_PATCH_MAX && decode(function, size, &insn) && !(has_frame && clears_eax(&insn)) &&
	       (is_from_llvm ? builds_frame(&insn) || has_no_line(&insn)
			     : builds_frame(&insn) && !(size == sizeof frame_setup && aligns_arguments(&insn))))
		size += insn.length;
	return size;
}

/* LLVM's first statement may be any instruction after those that move the stack pointer. */
static size_t least_size(const struct plan_input *input)
{
	struct code_view function = {input->original, input->readable, input->address};
	size_t size = sets_frame(function) ? sizeof frame_setup : 0;
	struct insn insn;

	while (size < ARCH_PATCH_MAX && decode(function, size, &insn) &&
	       (!size || moves_stack_pointer(&insn) || insn_is_with_register(&insn, OP_PUSH)))
		size += insn.length;
	return size;
}

struct prologue_ends prologue_ends(const struct plan_input *input)
{
	struct code_view function = {input->original, input->readable, input->address};
	size_t size = likeliest_size(input);
	struct prologue_ends ends = {0};
	struct insn insn;

	if (size && size < ARCH_PATCH_MAX)
		ends.possible = ends.likeliest = 1U << size;
	if (!size || !input->has_lines)
		return ends;
	for (size_t at = input->is_from_llvm ? least_size(input) : size;
	     at < MIN(ARCH_PATCH_MAX, input->in_function) && decode(function, at, &insn); at += insn.length)
		ends.possible |= 1U << at;
	return ends;
}

/* No loop starts at what saves a register or sets the frame pointer. */
size_t size_after_push(const struct plan_input *input)
{
	struct code_view function = {input->original, input->readable, input->address};
	struct insn push, next;

	if (input->lead_limit <= 1 || !decode(function, 0, &push) || push.length != 1 ||
	    !insn_is_with_register(&push, OP_PUSH) || !decode(function, 1, &next))
		return 0;
	if (sets_frame(function) || insn_is_with_register(&next, OP_PUSH))
		return next.length;
	return has_no_line(&next) && !(input->facts(input) & (FACT_JUMPS_UNKNOWN | FACT_LOOPS_EARLY)) ? next.length : 0;
}
