/* Proves that a handler needs less than the full detour, by walking all that it can run. Any doubt means no. */
#include "base/map.h"
#include "base/util.h"
#include "trail.h"

#define WALK_MAX 8192 /* instructions */
#define WORD_SC 0x44000002

/* What only the light routines save. The others keep their own state in r11. */
#define LIGHT_REGISTERS (GPR(R0) | GPR(5) | GPR(6) | GPR(7) | GPR(R11))

/* The paths are ordered here from the cheapest, so that the walk can keep the worst that it saw. */
enum need { NEED_BARE, NEED_LEAN, NEED_LIGHT, NEED_FULL };

/* An instruction is walked once for each state that it is reached in. */
struct position {
	uintptr_t address;
	struct trail trail;
	bool has_hit; /* in r3 */
};

struct walk {
	code_reader *read;
	struct map seen;
	struct vec pending; /* of positions */
};

/* A lean handler uses its hit only to load the fields that need no work. */
static bool reads_field(const struct insn *insn)
{
	int32_t field = (int16_t)insn->word & ~7;

	return insn_opcode(insn) > OP_X && !insn->stores && insn->writes == GPR(insn_rt(insn)) && field >= 0 &&
	       field != offsetof(struct probe_hit, stack_args) && field != offsetof(struct probe_hit, skipped);
}

static enum need instruction_need(const struct insn *insn, const struct position *at)
{
	uint32_t used = insn->reads | insn->writes;

	/* A branch to LR is a return only if LR is known to hold the return address. */
	if (insn->flow == FLOW_INDIRECT)
		return insn_spr(insn) == SPR_LR && !insn_links(insn) && at->trail.in_lr ? NEED_BARE : NEED_FULL;
	if (!insn->prefix && insn->word == WORD_SC)
		return NEED_LIGHT;
	if (insn->touch == TOUCH_MORE || insn->writes & GPR(R13))
		return NEED_FULL;
	if (insn->touch == TOUCH_XER || used & LIGHT_REGISTERS ||
	    (at->has_hit && insn->reads & GPR(R3) && !reads_field(insn)))
		return NEED_LIGHT;
	return used & GPR(R3) ? NEED_LEAN : NEED_BARE;
}

static uint64_t key_of(const struct position *at)
{
	const struct trail *trail = &at->trail;
	uint64_t words[] = {at->address,  trail->holders, trail->frames, trail->depth,
			    trail->in_lr, trail->in_slot, at->has_hit};
	uint64_t key = 0;

	for (size_t i = 0; i < COUNT_OF(words); i++)
		key = (key ^ key >> 32 ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
	return key ? key : 1;
}

static enum need walk_run(struct walk *walk, struct position at)
{
	enum need need = NEED_BARE;
	struct insn insn;

	do {
		uint64_t *seen = map_put(&walk->seen, key_of(&at));
		uint8_t bytes[8];
		struct code_view code = {bytes, walk->read(at.address, bytes, sizeof bytes), at.address};

		if (!seen || walk->seen.count > WALK_MAX || !decode(code, 0, &insn))
			return NEED_FULL;
		if ((*seen)++)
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
			struct position target = {insn_target(&insn), insn_calls(&insn) ? TRAIL_AT_ENTRY : at.trail,
						  at.has_hit};

			if (!vec_append(&walk->pending, &target, sizeof target))
				return NEED_FULL;
		}
		at.address = insn_end(&insn);
	} while (need != NEED_FULL && insn_falls_through(&insn));
	return need;
}

int arch_classify_handler(probe_handler *handler, code_reader *read)
{
	static const int paths[] = {PATH_BARE, PATH_LEAN, PATH_LIGHT, PATH_GENERAL};
	struct walk walk = {.read = read};
	enum need need = walk_run(&walk, (struct position){(uintptr_t)handler, TRAIL_AT_ENTRY, true});

	for (size_t i = 0; need != NEED_FULL && i < VEC_COUNT(&walk.pending, struct position); i++) {
		enum need more = walk_run(&walk, *VEC_AT(&walk.pending, struct position, i));

		need = MAX(need, more);
	}
	map_free(&walk.seen);
	vec_free(&walk.pending);
	return paths[need];
}
