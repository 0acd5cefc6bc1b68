/*
 * Finds a function's exits in one sweep. No entry of a jump table has a branch's opcode, but the traceback table that
 * may end a function can, and starts with a zero.
 */
#include "arch/exits.h"

#include "base/util.h"
#include "base/vec.h"
#include "decode.h"

#define WORD_GROUP_NOP 0x60420000 /* ori r2,r2,0 */

static bool is_table_entry(const struct insn *insn)
{
	return !insn->prefix && insn->word % 4 == 0 && (uint32_t)(insn->word + (1 << 24)) < 2 << 24;
}

/* The table follows the branch, and its first distance leads to a label of the function. */
static bool is_switch(struct code_view code, size_t at)
{
	size_t table = at + 4;
	struct insn first;

	return decode(code, table, &first) && first.word && is_table_entry(&first) &&
	       table + (int32_t)first.word - 1 < code.size - 1;
}

/* The caller's TOC is loaded again after a call, even if that does not return. */
static bool is_filler(const struct insn *insn)
{
	return insn->word == WORD_NOP || insn->word == WORD_GROUP_NOP || insn->word == WORD_RELOAD_TOC;
}

const char *arch_scan_exits(struct code_view code, size_t inset, struct vec *exits)
{
	bool runs_on = true;
	size_t furthest = 0;
	struct insn insn;

	for (size_t at = 0; decode(code, at, &insn) && (insn.prefix || insn.word || at < furthest); at += insn.length) {
		struct code_exit exit = {insn.address, .route = insn.word, .way = WAY_JUMP};

		/* A function ends with a call only when that does not return. */
		if (!is_filler(&insn) && (runs_on || !is_table_entry(&insn)))
			runs_on = insn_falls_through(&insn) && !insn_calls(&insn);
		if (!insn_branches(&insn) || insn_links(&insn))
			continue;
		if (insn.flow == FLOW_INDIRECT) {
			exit.way = insn_spr(&insn) == SPR_LR ? WAY_RETURN
				   : is_switch(code, at)     ? WAY_TABLE
							     : WAY_INDIRECT;
		} else {
			exit.target = insn_target(&insn);
			if (exit.target - code.address > inset && exit.target - code.address < code.size) {
				furthest = MAX(furthest, exit.target - code.address);
				continue;
			}
		}
		exit.is_plain_return = exit.way == WAY_RETURN;
		if (!vec_append(exits, &exit, sizeof exit))
			return EXITS_NO_MEMORY;
	}
	return runs_on ? EXITS_RUN_ON : NULL;
}

bool arch_flow_step(struct code_view code, size_t offset, struct flow_step *step)
{
	struct insn insn;

	if (!decode(code, offset, &insn))
		return false;
	*step = (struct flow_step){
		.target = insn.flow == FLOW_DIRECT ? insn_target(&insn) : 0,
		.length = insn.length,
		.falls_through = insn_falls_through(&insn),
		.calls = insn_calls(&insn),
		.is_filler = is_filler(&insn),
		.leads_anywhere = insn.flow == FLOW_INDIRECT && !insn_links(&insn) && insn_spr(&insn) != SPR_LR,
	};
	return true;
}
