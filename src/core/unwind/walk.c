#include "core/unwind/walk.h"

/* How often the stack pointer may fail to rise: it does at a signal's own stack, and in a loop on a damaged one. */
#define STEPS_BACK_MAX 32

#define QUICK_REGISTERS (REGISTER_BIT(UNWIND_PC) | REGISTER_BIT(UNWIND_SP) | REGISTER_BIT(UNWIND_FP))

static void move_to(struct walk *walk, const struct registers *registers)
{
	walk->pc = registers->of[UNWIND_PC];
	walk->sp = registers->of[UNWIND_SP];
	walk->fp = registers->known & REGISTER_BIT(UNWIND_FP) ? registers->of[UNWIND_FP] : 0;
	walk->knows_sp = registers->known & REGISTER_BIT(UNWIND_SP);
	walk->is_stopped = registers->is_stopped;
}

void walk_start(struct walk *walk)
{
	move_to(walk, &walk->last_whole);
	walk->has_ended = !LOAD(rule_cache) && !rule_cache_open();
	walk->is_cut = walk->is_for_naming = walk->saw_generated = walk->starts_at_site = false;
	walk->steps_back = 0;
	walk->frames_since = 0;
	walk->module.low = walk->module.size = 0;
}

static ALWAYS_INLINE uintptr_t slot_address(uintptr_t base, int16_t slot)
{
	return base + slot * sizeof(uintptr_t);
}

static ALWAYS_INLINE uintptr_t plain_address(union quick_rule rule, uintptr_t address, uintptr_t cfa)
{
	return ARCH_SIGNS && rule.flags & QUICK_SIGNED ? arch_authenticate(address, cfa, rule.flags & QUICK_KEY_B)
						       : address;
}

/* Goes on for as long as nothing is out of the ordinary. This is where a walk spends its time. */
static OUT_OF_LINE size_t take_plain_frames(struct walk *walk, uintptr_t *frames, size_t max)
{
	uintptr_t pc = walk->pc, sp = walk->sp, fp = walk->fp;
	uintptr_t low = walk->memory.low, span = walk->memory.high - low - sizeof(uintptr_t);
	struct rule_cache *cache = rule_cache;
	size_t count = 0;

	for (union quick_rule rule; count < max; count++) {
		const struct rule_entry *entry = rule_cache_find(cache, pc, &rule);
		unsigned sort = rule.flags & (QUICK | QUICK_OWN | QUICK_MAY_GO);
		uintptr_t base = sp, cfa, return_at, fp_at, saved_fp;

		if (!entry || (__builtin_expect(sort != QUICK, 0) &&
			       (sort != (QUICK | QUICK_MAY_GO) || !rule_holds(entry, pc, rule, &walk->module))))
			break;
		/* The barrier keeps this a branch, which takes the flags off the way to the next pc. */
		if (rule.flags & QUICK_FROM_FP) {
			COMPILER_BARRIER();
			base = fp;
		}
		cfa = slot_address(base, rule.cfa_slot);
		return_at = slot_address(base, rule.return_slot);
		fp_at = slot_address(base, rule.fp_slot);
		if (cfa <= sp || return_at - low > span || fp_at - low > span)
			break;
		frames[count] = pc;
		pc = plain_address(rule, word_at(return_at), cfa);
		saved_fp = word_at(fp_at);
		fp = rule.flags & QUICK_SAVES_FP ? saved_fp : fp;
		sp = cfa;
	}
	walk->pc = pc;
	walk->sp = sp;
	walk->fp = fp;
	walk->frames_since += count;
	return count;
}

static bool leave_quickly(struct walk *walk, union quick_rule rule)
{
	uintptr_t base = rule.flags & QUICK_FROM_FP ? walk->fp : walk->sp;
	uintptr_t cfa = slot_address(base, rule.cfa_slot), address;

	walk->memory.pc = walk->pc;
	walk->memory.sp = walk->sp;
	if ((rule.flags & QUICK_SAVES_FP &&
	     !stack_memory_read(&walk->memory, slot_address(base, rule.fp_slot), &walk->fp)) ||
	    !stack_memory_read(&walk->memory, slot_address(base, rule.return_slot), &address))
		return false;
	walk->pc = plain_address(rule, address, cfa);
	walk->sp = cfa;
	walk->is_stopped = false;
	walk->frames_since++;
	return true;
}

/* Tries with the three registers that are at hand, since most frames need no others. */
static bool leave_with_few(struct walk *walk, const struct frame_code *code)
{
	struct registers few;

	few.of[UNWIND_PC] = walk->pc;
	few.of[UNWIND_SP] = walk->sp;
	few.of[UNWIND_FP] = walk->fp;
	few.known = QUICK_REGISTERS;
	few.is_stopped = walk->is_stopped;
	few.came_by_chain = false;
	if (!frame_leave(&few, code, &walk->memory) || (few.known & QUICK_REGISTERS) != QUICK_REGISTERS)
		return false;
	move_to(walk, &few);
	walk->frames_since++;
	return true;
}

static OUT_OF_LINE bool leave_slowly(struct walk *walk, union quick_rule rule)
{
	struct registers *whole = &walk->last_whole;
	struct frame_code code;

	code.kind = rule.kind;
	code.context_offset = slot_address(0, rule.return_slot);
	if (code.kind == CODE_TABLE)
		frame_code_find(walk->pc, walk->is_stopped, &code);
	/* What these give does not depend on the other registers. */
	if (walk->frames_since && (code.kind == CODE_CHAIN || code.kind == CODE_SIGRETURN || code.kind == CODE_GO)) {
		whole->of[UNWIND_PC] = walk->pc;
		whole->of[UNWIND_SP] = walk->sp;
		whole->of[UNWIND_FP] = walk->fp;
		whole->known = QUICK_REGISTERS;
		whole->is_stopped = walk->is_stopped;
		walk->frames_since = 0;
	}
	if (walk->frames_since && leave_with_few(walk, &code))
		return true;
	for (; walk->frames_since; walk->frames_since--)
		if (!frame_step(whole, &walk->memory))
			return false;
	if (!frame_leave(whole, &code, &walk->memory))
		return false;
	move_to(walk, whole);
	return true;
}

/* A chain of frames ends properly with a null link. Where the ABI demands the chain, it cannot be missing. */
static bool is_last_of_chain(const struct walk *walk, bool came_by_chain)
{
	return UNWIND_CHAIN == UNWIND_SP || (came_by_chain && !walk->fp);
}

/* Returns the frame's address, or 0 if it is not one of the program's. */
static uintptr_t take_any_frame(struct walk *walk)
{
	union quick_rule rule = rule_at(walk->pc, walk->is_stopped, &walk->module);
	unsigned kind = rule.kind;
	bool is_return = !walk->is_stopped && kind != CODE_SIGRETURN && kind != CODE_BASE;
	bool is_ours = rule.flags & QUICK_OWN || kind == CODE_STUB || kind == CODE_DETOUR;
	bool came_by_chain = !walk->frames_since && walk->last_whole.came_by_chain;
	uintptr_t pc = walk->pc, sp = walk->sp;

	if (kind == CODE_OUTERMOST || kind == CODE_BASE || !pc) {
		walk->has_ended = true;
		walk->is_cut = !pc && came_by_chain && UNWIND_CHAIN != UNWIND_SP;
		if (!walk->is_cut)
			stack_memory_confirm(&walk->memory);
	} else if (kind == CODE_NONE) {
		walk->has_ended = walk->is_cut = true;
	} else {
		/* The tables of ppc64 do not say which frame is the outermost. */
		bool may_be_last =
			(kind == CODE_CHAIN || UNWIND_CHAIN == UNWIND_SP) && is_last_of_chain(walk, came_by_chain);

		walk->has_ended =
			!(rule.flags & QUICK && walk->knows_sp ? leave_quickly(walk, rule) : leave_slowly(walk, rule));
		walk->has_ended |= walk->sp <= sp && kind != CODE_STUB && ++walk->steps_back > STEPS_BACK_MAX;
		walk->is_cut = walk->has_ended && !may_be_last;
	}
	walk->saw_generated |= rule.flags & QUICK_GENERATED;
	return is_ours || kind == CODE_NONE ? 0 : pc + (walk->is_for_naming && !is_return);
}

size_t walk_frames(struct walk *walk, uintptr_t *frames, size_t max)
{
	size_t count = 0;

	while (count < max && !walk->has_ended) {
		uintptr_t frame;

		if (walk->knows_sp && !walk->is_stopped)
			count += take_plain_frames(walk, frames + count, max - count);
		frame = count < max ? take_any_frame(walk) : 0;
		if (frame)
			frames[count++] = frame;
	}
	return count;
}
