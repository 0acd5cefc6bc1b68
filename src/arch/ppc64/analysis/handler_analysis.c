/* Says which path each instruction of a handler needs, and where it may lead. Any doubt means the full one. */
#include "arch/common/walk.h"
#include "trail.h"

#define WORD_SC 0x44000002

/* What only the wide routines save. The others keep their own state in r11. */
#define WIDE_REGISTERS (GPR(R0) | GPR(5) | GPR(6) | GPR(7) | GPR(R11))

/* An instruction is walked once for each state that it is reached in. */
struct point {
	uintptr_t address;
	struct trail trail;
	bool has_hit; /* in r3 */
};

/* A light handler uses its hit only to load the fields that need no work. */
static bool reads_field(const struct insn *insn)
{
	int32_t field = (int16_t)insn->word & ~7;

	return insn_opcode(insn) > OP_X && !insn->stores && insn->writes == GPR(insn_rt(insn)) && field >= 0 &&
	       field != offsetof(struct probe_hit, stack_args) && field != offsetof(struct probe_hit, skipped);
}

static int instruction_need(const struct insn *insn, const struct point *at)
{
	uint32_t used = insn->reads | insn->writes;

	/* A branch to LR is a return only if LR is known to hold the return address. */
	if (insn->flow == FLOW_INDIRECT)
		return insn_spr(insn) == SPR_LR && !insn_links(insn) && at->trail.in_lr ? PATH_MINIMAL : PATH_FULL;
	if (!insn->prefix && insn->word == WORD_SC)
		return PATH_WIDE;
	if (insn->touch == TOUCH_MORE || insn->writes & GPR(R13))
		return PATH_FULL;
	if (insn->touch == TOUCH_XER || used & WIDE_REGISTERS ||
	    (at->has_hit && insn->reads & GPR(R3) && !reads_field(insn)))
		return PATH_WIDE;
	return used & GPR(R3) ? PATH_LIGHT : PATH_MINIMAL;
}

static uint64_t key_of(const struct point *at)
{
	const struct trail *trail = &at->trail;
	uint64_t words[] = {at->address,  trail->holders, trail->frames, trail->depth,
			    trail->in_lr, trail->in_slot, at->has_hit};
	uint64_t key = 0;

	for (size_t i = 0; i < COUNT_OF(words); i++)
		key = (key ^ key >> 32 ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
	return key ? key : 1;
}

static int walk_run(struct walk *walk, const void *start)
{
	struct point at = *(const struct point *)start;
	int need = PATH_MINIMAL;
	struct insn insn;

	do {
		enum visit visit = walk_visit(walk, key_of(&at));
		uint8_t bytes[8];
		struct code_view code = {bytes, walk->read(at.address, bytes, sizeof bytes), at.address};

		if (visit == VISIT_TOO_MANY || !decode(code, 0, &insn))
			return PATH_FULL;
		if (visit == VISIT_AGAIN)
			break;
		need = MAX(need, instruction_need(&insn, &at));
		at.has_hit &= !(insn.writes & GPR(R3));
		trail_step(&at.trail, &insn, NULL);
		/* The kernel changes the volatile registers, and with no frame between, a callee shares our slot. */
		if (insn_opcode(&insn) == OP_SC)
			at.trail.holders = at.trail.frames = 0;
		if (insn_calls(&insn) && at.trail.depth <= 0)
			at.trail.in_slot = false;
		if (insn.flow == FLOW_DIRECT) {
			struct point target = {insn_target(&insn), insn_calls(&insn) ? TRAIL_AT_ENTRY : at.trail,
					       at.has_hit};

			if (!walk_later(walk, &target))
				return PATH_FULL;
		}
		at.address = insn_end(&insn);
	} while (need != PATH_FULL && insn_falls_through(&insn));
	return need;
}

int arch_classify_handler(probe_handler *handler, code_reader *read)
{
	return walk_handler(read, walk_run, &(struct point){(uintptr_t)handler, TRAIL_AT_ENTRY, true},
			    sizeof(struct point));
}

/* Whatever computes in an accumulator has to move the result out. */
static struct passage seek_unsaved(struct code_view code)
{
	enum { X_MOVE_ACCUMULATOR = 177 };
	struct insn insn;

	if (!decode(code, 0, &insn))
		return (struct passage){0};
	return (struct passage){insn.flow == FLOW_DIRECT ? insn_target(&insn) : 0, insn.length,
				insn_falls_through(&insn), insn_is(&insn, OP_X, X_MOVE_ACCUMULATOR)};
}

const char *arch_unsaved_registers(probe_handler *handler, code_reader *read)
{
	return walk_finds(handler, read, seek_unsaved) ? "matrix accumulators" : NULL;
}
