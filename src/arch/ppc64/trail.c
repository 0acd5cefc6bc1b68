#include "trail.h"

#include "base/util.h"

#define RESULTS (GPR(R3) | GPR(R3 + 1))
#define VOLATILE (GPR(R0) | (GPR(R13) - GPR(R3)))
#define DEPTH_MAX (1 << 30)

static int32_t displacement_of(const struct insn *insn)
{
	return (int16_t)(insn_opcode(insn) == OP_LD || insn_opcode(insn) == OP_STD ? insn->word & ~3U : insn->word);
}

/* Where RA plus the displacement lies, from the caller's stack pointer. */
static int64_t place_of(const struct trail *state, const struct insn *insn, const struct cfa_row *row)
{
	unsigned base = insn_ra(insn);

	if (insn->prefix || insn_opcode(insn) == OP_X || base == R0)
		return INT64_MIN;
	if (base == SP && state->depth != DEPTH_UNKNOWN)
		return (int64_t)displacement_of(insn) - state->depth;
	if (row && row->reg == (int)base)
		return (int64_t)displacement_of(insn) - row->cfa_offset;
	return state->frames & GPR(base) ? displacement_of(insn) : INT64_MIN;
}

static bool is_doubleword(const struct insn *insn, enum opcode opcode)
{
	return insn_opcode(insn) == opcode && !(insn->word & 3);
}

static bool is_move(const struct insn *insn)
{
	return insn_is(insn, OP_X, X_OR) && !(insn->word & 1) && insn_rt(insn) == insn_rb(insn);
}

static void follow_stack(struct trail *state, const struct insn *insn, int64_t place)
{
	bool pushes = insn_opcode(insn) == OP_STD && insn->writes;
	bool follows_chain = is_doubleword(insn, OP_LD) && insn_ra(insn) == SP && !displacement_of(insn) && place;
	bool known = place > -DEPTH_MAX && place <= 0 && (pushes || insn_opcode(insn) == OP_ADDI);

	state->frames &= ~insn->writes;
	if (follows_chain || (known && !place))
		state->frames |= insn->writes & ~GPR(SP);
	if (insn->writes & GPR(SP))
		state->depth = follows_chain ? 0 : known ? (int32_t)-place : DEPTH_UNKNOWN;
}

static bool step_branch(struct trail *state, const struct insn *insn)
{
	bool misused = false;

	if (insn_calls(insn)) {
		misused = state->unspent & ARGUMENTS;
		state->holders &= ~VOLATILE;
		state->frames &= ~VOLATILE;
	} else if (insn->flow == FLOW_INDIRECT) {
		misused = state->unspent & (insn_spr(insn) == SPR_LR ? RESULTS : ARGUMENTS);
	}
	state->unspent &= state->holders;
	state->in_lr &= !insn_links(insn);
	return misused;
}

bool trail_step(struct trail *state, const struct insn *insn, const struct cfa_row *row)
{
	uint32_t rt = GPR(insn_rt(insn)), gained = 0;
	bool misused = false;
	int64_t place;

	/* clang's rows can come before the instructions that they describe. */
	if (row && row->reg == SP && state->depth == DEPTH_UNKNOWN)
		state->depth = row->cfa_offset;
	if (insn_branches(insn))
		return step_branch(state, insn);
	place = place_of(state, insn, row);
	if (insn_is(insn, OP_X, X_MFSPR) && insn_spr(insn) == SPR_LR) {
		gained = state->in_lr ? rt : 0;
	} else if (insn_is(insn, OP_X, X_MTSPR) && insn_spr(insn) == SPR_LR) {
		state->in_lr = state->holders & rt;
		state->unspent &= ~rt;
	} else if (is_doubleword(insn, OP_LD) && place == HEADER_LR) {
		gained = state->in_slot ? rt : 0;
	} else if (is_doubleword(insn, OP_STD) && place == HEADER_LR) {
		state->in_slot = state->holders & rt;
		state->unspent &= ~rt;
	} else if (is_move(insn)) {
		gained = state->holders & rt ? insn->writes : 0;
	} else {
		bool at_slot = place >= HEADER_LR && place < HEADER_LR + 8;

		misused = insn->reads & state->holders || (at_slot && state->in_slot && insn_opcode(insn) >= OP_LWZ &&
							   insn_opcode(insn) <= OP_LD && !insn->stores);
		state->in_slot &= !(insn->stores && at_slot);
		/* scv, unlike sc, returns through LR. */
		state->in_lr &= !(insn_opcode(insn) == OP_SC && insn->word & 1);
	}
	state->holders = (state->holders & ~insn->writes) | gained;
	state->unspent = (state->unspent & ~insn->writes) | gained;
	follow_stack(state, insn, place);
	return misused;
}
