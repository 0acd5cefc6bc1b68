/* Confirms and lists instructions, from what Capstone and a back end's own tables say about them. */
#include <stdio.h>

#include "arch/common/disassembler.h"
#include "arch/common/disassembler_parts.h"
#include "base/util.h"

static const char *objection_in(struct second_opinion opinion)
{
	if (!opinion.length)
		return "the instruction cannot be decoded";
	return opinion.known ? opinion.disagreement : "neither Capstone nor libprobe knows the instruction";
}

size_t arch_confirm_code(struct code_view code, size_t span, const char **why)
{
	size_t at = 0;

	*why = NULL;
	while (at < MIN(span, code.size)) {
		struct second_opinion opinion;

		if (!disassembler_ready()) {
			*why = "Capstone cannot start: it is out of memory, or was built without this instruction set";
			return at;
		}
		opinion = read_twice((struct code_view){code.bytes + at, code.size - at, code.address + at});
		*why = objection_in(opinion);
		if (*why)
			return at;
		at += opinion.length;
	}
	return MAX(at, span);
}

size_t arch_disassemble(struct code_view code, char *text, size_t size)
{
	size_t length = instruction_length(code);
	const cs_insn *insn;

	if (size)
		text[0] = '\0';
	if (!code.size)
		return 0;
	insn = length ? disassemble_for_text((struct code_view){code.bytes, length, code.address}) : NULL;
	if (!insn || insn->size != length)
		return format_as_data(code, text, size);
	snprintf(text, size, "%s%s%s", insn->mnemonic, insn->op_str[0] ? " " : "", insn->op_str);
	return length;
}
