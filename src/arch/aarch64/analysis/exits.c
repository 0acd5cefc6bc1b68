/* Finds a function's exits in one sweep, which steps over the constants that the function loads. */
#include "arch/exits.h"

#include "base/util.h"
#include "base/vec.h"
#include "decode.h"

#define SWITCH_REACH 8 /* instructions, from the addition to the branch */

/* Finds what gave `reg` the value that it has at `at`, in the same straight run. */
static bool find_writer(struct code_view code, size_t at, enum gpr reg, struct insn *insn)
{
	for (size_t back = 1; back <= SWITCH_REACH && decode(code, at - back * INSN_SIZE, insn); back++)
		if (insn->flow != FLOW_NEXT || insn->writes & BIT_OF(reg))
			return insn->flow == FLOW_NEXT;
	return false;
}

/* A table's entry is shifted or extended, and added to the address of a label of the function, which adr has taken. */
static bool is_switch(struct code_view code, size_t at, enum gpr reg)
{
	struct insn add, label;

	return find_writer(code, at, reg, &add) && insn_is(&add, 0xff000000, 0x8b000000) && insn_bits(&add, 15, 10) &&
	       find_writer(code, add.address - code.address, insn_rn(&add), &label) &&
	       insn_is(&label, 0x9f000000, 0x10000000) && label.target > code.address &&
	       label.target - code.address < code.size;
}

static bool may_store(const struct insn *insn)
{
	return insn_is(insn, 0x0a000000, 0x08000000) && !insn->access.loads;
}

/* The word that adrp and ldr have put in `reg`, as for a tail call with -fno-plt; or 0 if the two may differ by now. */
static uintptr_t fixed_word(struct code_view code, size_t at, enum gpr reg)
{
	struct insn load, page, between;

	if (!find_writer(code, at, reg, &load) || !insn_is(&load, 0xffc00000, 0xf9400000) ||
	    !find_writer(code, load.address - code.address, insn_rn(&load), &page) ||
	    !insn_is(&page, 0x9f000000, 0x90000000))
		return 0;
	for (; code.address + at > page.address; at -= INSN_SIZE)
		if (arch_branches_to(code, at) || !decode(code, at, &between) || may_store(&between))
			return 0;
	return page.target + insn_bits(&load, 21, 10) * sizeof(uintptr_t);
}

static void mark_literals(struct code_view code, bool *is_data)
{
	struct insn insn;

	for (size_t at = 0; decode(code, at, &insn); at += INSN_SIZE)
		for (size_t i = 0; !is_data[at / INSN_SIZE] && insn_is_literal(&insn) && i < insn_literal_size(&insn);
		     i += INSN_SIZE)
			if (insn.target + i - code.address < code.size)
				is_data[(insn.target + i - code.address) / INSN_SIZE] = true;
}

static const char *note_instruction(struct code_view code, size_t inset, const struct insn *insn, struct vec *exits)
{
	struct code_exit exit = {insn->address, .route = insn->word, .way = WAY_RETURN};
	size_t target = insn->target - code.address;

	if (insn_jumps(insn) && (target <= inset || target >= code.size)) {
		/* Compare and branch. */
		if (insn_is(insn, 0x7e000000, 0x74000000))
			return EXITS_REFUSAL("it leaves by a kind of branch that cannot be followed");
		exit.way = WAY_JUMP;
		exit.target = insn->target;
	} else if (insn->flow == FLOW_JUMP_INDIRECT && insn_rn(insn) != X30) {
		exit.way = is_switch(code, insn->address - code.address, insn_rn(insn)) ? WAY_TABLE : WAY_INDIRECT;
		exit.target = fixed_word(code, insn->address - code.address, insn_rn(insn));
	} else if (insn->flow != FLOW_RETURN && insn->flow != FLOW_JUMP_INDIRECT) {
		return insn->flow == FLOW_UNKNOWN ? EXITS_UNREADABLE : NULL;
	}
	exit.is_plain_return = exit.way == WAY_RETURN && !insn_authenticates(insn) && insn_rn(insn) == X30;
	return vec_append(exits, &exit, sizeof exit) ? NULL : EXITS_NO_MEMORY;
}

const char *arch_scan_exits(struct code_view code, size_t inset, struct vec *exits)
{
	struct vec data = {0};
	bool *is_data = vec_grow(&data, code.size / INSN_SIZE + 1), runs_on = true;
	const char *why = NULL;
	struct insn insn;

	if (!is_data)
		return EXITS_NO_MEMORY;
	mark_literals(code, is_data);
	for (size_t at = 0; !why && decode(code, at, &insn); at += INSN_SIZE) {
		if (is_data[at / INSN_SIZE] || insn.word == HINT(HINT_NOP))
			continue;
		why = note_instruction(code, inset, &insn, exits);
		/* A function ends with a call only when that does not return. */
		runs_on = insn_falls_through(&insn) && !insn_calls(&insn);
	}
	vec_free(&data);
	return why || !runs_on ? why : EXITS_RUN_ON;
}

bool arch_flow_step(struct code_view code, size_t offset, struct flow_step *step)
{
	struct insn insn;

	if (!decode(code, offset, &insn))
		return false;
	*step = (struct flow_step){
		.target = insn_jumps(&insn) || insn.flow == FLOW_CALL ? insn.target : 0,
		.length = INSN_SIZE,
		.falls_through = insn_falls_through(&insn),
		.calls = insn_calls(&insn),
		.is_filler = insn.word == HINT(HINT_NOP),
	};
	if (insn.flow == FLOW_JUMP_INDIRECT || insn.flow == FLOW_CALL_INDIRECT)
		step->word = fixed_word(code, offset, insn_rn(&insn));
	step->leads_anywhere = insn.flow == FLOW_JUMP_INDIRECT && insn_rn(&insn) != X30 && !step->word;
	return true;
}
