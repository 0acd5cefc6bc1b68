#include "trail.h"

#include "base/util.h"

#define RESULTS (GPR(R3) | GPR(R3 + 1))
#define VOLATILE (GPR(R0) | (GPR(R13) - GPR(R3)))
#define DEPTH_MAX (1 << 30)
#define X_LOAD_DOUBLEWORD 21
#define X_PUSH 181 /* stdux */
#define OP_OR_IMMEDIATE 24

static int32_t displacement_of(const struct insn *insn)
{
	return (int16_t)(insn_opcode(insn) == OP_LD || insn_opcode(insn) == OP_STD ? insn->word & ~3U : insn->word);
}

/* Where RA plus the displacement, or plus a known RB, lies, from the caller's stack pointer. */
static int64_t place_of(const struct trail *state, const struct insn *insn, const struct cfa_row *row)
{
	unsigned base = insn_ra(insn);
	bool is_indexed = (insn_is(insn, OP_X, X_LOAD_DOUBLEWORD) || insn_is(insn, OP_X, X_PUSH)) &&
			  state->constant_in & GPR(insn_rb(insn));
	int64_t offset = is_indexed ? state->constant : displacement_of(insn);

	if (insn->prefix || (insn_opcode(insn) == OP_X && !is_indexed) || base == R0)
		return INT64_MIN;
	if (base == SP && state->depth != DEPTH_UNKNOWN)
		return offset - state->depth;
	if (row && row->reg == (int)base)
		return offset - row->cfa_offset;
	if (state->bases & GPR(base) && state->base_depth != DEPTH_UNKNOWN)
		return offset - state->base_depth;
	return state->frames & GPR(base) ? offset : INT64_MIN;
}

static bool is_doubleword(const struct insn *insn, enum opcode opcode)
{
	return insn_opcode(insn) == opcode && !(insn->word & 3);
}

static bool is_move(const struct insn *insn)
{
	return insn_is(insn, OP_X, X_OR) && !(insn->word & 1) && insn_rt(insn) == insn_rb(insn);
}

/* A frame of over 32 KB is made and reached with a distance in a register. */
static void follow_constant(struct trail *state, const struct insn *insn)
{
	if (!insn->prefix && insn_opcode(insn) == OP_ADDIS && insn_ra(insn) == R0) {
		state->constant = (int32_t)(insn->word << 16);
		state->constant_in = insn->writes;
	} else if (!insn->prefix && insn_opcode(insn) == OP_OR_IMMEDIATE && state->constant_in & GPR(insn_rt(insn))) {
		state->constant |= (uint16_t)insn->word;
		state->constant_in = GPR(insn_ra(insn));
	} else {
		state->constant_in &= ~insn->writes;
	}
}

/* Returns the register that the instruction makes one of `set`, by a move or through the variable. */
static uint32_t follow_copies(uint32_t set, int32_t *variable, const struct insn *insn, int64_t place)
{
	bool is_local = place < 0 && place > -DEPTH_MAX;

	if (is_doubleword(insn, OP_STD) && is_local && set & GPR(insn_rt(insn)))
		*variable = (int32_t)place;
	else if (insn->stores && place == *variable)
		*variable = 0;
	if (is_move(insn) ? set & GPR(insn_rt(insn)) : is_doubleword(insn, OP_LD) && is_local && place == *variable)
		return insn->writes & ~GPR(SP);
	return 0;
}

static void follow_stack(struct trail *state, const struct insn *insn, int64_t place)
{
	bool pushes = (insn_opcode(insn) == OP_STD && insn->writes) || insn_is(insn, OP_X, X_PUSH);
	bool follows_chain = is_doubleword(insn, OP_LD) && (state->bases | GPR(SP)) & GPR(insn_ra(insn)) &&
			     !displacement_of(insn) && place;
	bool known = place > -DEPTH_MAX && place <= 0 && (pushes || insn_opcode(insn) == OP_ADDI);
	uint32_t bases = follow_copies(state->bases | (state->depth ? GPR(SP) : 0), &state->variables[0], insn, place);
	uint32_t frames = follow_copies(state->frames, &state->variables[1], insn, place);

	if (bases && is_move(insn) && insn_rt(insn) == SP)
		state->base_depth =
			state->bases & ~bases && state->base_depth != state->depth ? DEPTH_UNKNOWN : state->depth;
	state->bases = (state->bases & ~insn->writes) | bases;
	state->frames = (state->frames & ~insn->writes) | frames;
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
		/* After an epilogue has begun, a call is one like __stack_chk_fail(), and other code follows it. */
		state->holders &= ~VOLATILE & (state->unspent | state->copies);
		state->frames &= ~VOLATILE;
		state->bases &= ~VOLATILE;
		state->constant_in &= ~VOLATILE;
	} else if (insn->flow == FLOW_INDIRECT) {
		misused = state->unspent & (insn_spr(insn) == SPR_LR ? RESULTS : ARGUMENTS);
	}
	state->unspent &= state->holders;
	state->copies &= state->holders;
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
	} else if ((is_doubleword(insn, OP_LD) || insn_is(insn, OP_X, X_LOAD_DOUBLEWORD)) && place == HEADER_LR) {
		gained = state->in_slot ? rt : 0;
	} else if (is_doubleword(insn, OP_STD) && place == HEADER_LR) {
		state->in_slot = state->holders & rt;
		state->unspent &= ~rt;
	} else if (is_move(insn)) {
		gained = state->holders & rt ? insn->writes : 0;
	} else {
		bool at_slot = place >= HEADER_LR && place < HEADER_LR + 8;
		/* Without optimisation, the slot's address is worked out first. */
		bool reaches = (insn_opcode(insn) >= OP_LWZ && insn_opcode(insn) <= OP_LD && !insn->stores) ||
			       (insn_opcode(insn) == OP_ADDI && state->frames & GPR(insn_ra(insn)));

		misused = insn->reads & state->holders || (at_slot && state->in_slot && reaches);
		state->in_slot &= !(insn->stores && at_slot);
		/* scv, unlike sc, returns through LR. */
		state->in_lr &= !(insn_opcode(insn) == OP_SC && insn->word & 1);
	}
	state->holders = (state->holders & ~insn->writes) | gained;
	state->unspent = (state->unspent & ~insn->writes) | gained;
	state->copies = (state->copies & ~insn->writes) | (place == HEADER_LR ? 0 : gained);
	follow_stack(state, insn, place);
	follow_constant(state, insn);
	return misused;
}
