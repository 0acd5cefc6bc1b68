/* Chooses how a site reaches its detour. docs/design.md lists the tactics in the order in which they are tried. */
#include "arch/common/relocate.h"
#include "base/util.h"
#include "jump_forms.h"
#include "prologue.h"

#define NOP 0x90
#define TWIN_TRIES 4
#define SPELLING_TRIES 12

/* In generated code, only what surely runs next is sure to stay. */
static size_t straight_line(const struct plan_input *input)
{
	struct insn insn = {.flow = FLOW_NEXT};
	size_t size = 0;

	while (insn_falls_through(&insn) && !insn_calls(&insn) && decode(original_of(input), size, &insn))
		size += insn.length;
	return size;
}

static bool has_room_for_jump(const struct plan_input *input)
{
	return MIN(MIN(input->owned, input->stable), input->changeable) >= JMP_SIZE;
}

/* A compiler's patch site of one-byte nops: the displacement is made of bytes that run as those would. */
static bool try_nop_sled(const struct plan_input *input, struct plan *plan)
{
	static const uint8_t harmless[4] = {NOP, PREFIX_CS, 0x26, 0x36};

	if (!has_room_for_jump(input) || memcmp(input->original, "\x90\x90\x90\x90\x90", JMP_SIZE) != 0)
		return false;
	for (unsigned choice = 0; choice < 256; choice++) {
		uint8_t bytes[JMP_SIZE] = {JMP_NEAR};
		int32_t displacement;
		uintptr_t hop;

		for (unsigned i = 0; i < 4; i++)
			bytes[4 - i] = harmless[choice >> 2 * i & 3];
		memcpy(&displacement, bytes + 1, sizeof displacement);
		hop = input->address + JMP_SIZE + displacement;
		if ((intptr_t)hop > 0 && input->find_hop_page(input, hop, hop, 0)) {
			*plan = (struct plan){
				.branches = {{.hop = hop, .span = JMP_SIZE}}, .length = JMP_SIZE, .depends = JMP_SIZE};
			memcpy(plan->bytes, bytes, JMP_SIZE);
			return true;
		}
	}
	return false;
}

/* A plain jump over whole instructions, and over the padding that follows a function that ends sooner. */
static bool try_direct(const struct plan_input *input, bool several, struct plan *plan)
{
	size_t span = 0;
	struct insn insn;

	if (!has_room_for_jump(input))
		return false;
	do {
		if (!decode(original_of(input), span, &insn) || (span && !several) ||
		    (several && !moves_unnoticed(&insn)))
			return false;
		span += insn.length;
	} while (span < JMP_SIZE && insn_falls_through(&insn));
	if (span + input->spare < JMP_SIZE &&
	    (span != input->in_function || span + input->dead_after(input) < JMP_SIZE))
		return false;
	if (several &&
	    (span > input->in_function || span > input->stable || input->window(input) < MIN(span, JMP_SIZE)))
		return false;
	*plan = (struct plan){.branches = {{.span = span}}, .length = JMP_SIZE, .depends = MAX(span, JMP_SIZE)};
	return true;
}

static bool try_any_jump(const struct plan_input *input, struct plan *plan)
{
	return (!input->frugal && try_direct(input, true, plan)) || try_nop_sled(input, plan) ||
	       try_forms(input, draft_of(input, 0), plan) || try_eviction(input, 0, plan) ||
	       (input->frugal && try_direct(input, true, plan));
}

/* Leaves the instructions at the breakpoints in place, with a jump that survives a change to any one. */
static bool try_before_breakpoint(const struct plan_input *input, struct plan made, uint32_t breakpoints,
				  struct plan *plan)
{
	for (size_t try = 0; try < TWIN_TRIES * FORMS; try++) {
		struct draft draft = draft_of(input, breakpoints);

		if (!try_form(input, &draft, made.branches, jump_forms[try % FORMS],
			      try < FORMS ? 0 : hash_word(input->address + try) | 1) ||
		    hops_collide(input, &made, draft.depends))
			continue;
		*plan = with_draft(made, &draft);
		return true;
	}
	return false;
}

/* Prefixes put the jump's opcode at `at`. A debugger stops there, if before the prologue has run, and goes on from it.
 */
static bool try_under_breakpoint(const struct plan_input *input, size_t at, struct plan *plan)
{
	struct draft draft = draft_of(input, 0);
	struct plan made;

	if (input->frugal || !try_direct(input, true, &made) || made.branches[0].span < at + JMP_SIZE ||
	    !try_form(input, &draft, made.branches, (struct form){at, 4}, 0))
		return false;
	made.hop_in_window = true;
	*plan = with_draft(made, &draft);
	return true;
}

/*
 * A breakpoint on a jump's last byte sends it 800 MB down, where a position-dependent program has no addresses. So a
 * first push stays in place as the lead, the jump starts one byte later, and the way to the detour pops again.
 */
static bool try_bending(const struct plan_input *input, size_t first, uint32_t breakpoints, struct plan *plan)
{
	size_t second = size_after_push(input), at = __builtin_ctz(breakpoints);
	struct plan ways[] = {{.branches = {{.span = first}}}, {.branches = {{.lead = 1, .span = 1 + second}}}};
	size_t count = second && 1 + second <= MIN(MIN(input->owned, input->stable), at) ? 2 : 1;

	for (size_t i = 0; i < count; i++)
		if (try_before_breakpoint(input, ways[i], breakpoints, plan))
			return true;
	for (size_t i = 0; i < count; i++) {
		if (try_eviction(input, breakpoints, &ways[i])) {
			*plan = ways[i];
			return true;
		}
	}
	return false;
}

static bool try_sparing(struct plan_input *input, const struct insn *first, uint32_t breakpoints, struct plan *plan)
{
	size_t at = breakpoints ? __builtin_ctz(breakpoints) : 0;
	size_t stable = input->stable;
	bool done;

	if (!at || at >= MIN(stable, DEPENDS_MAX))
		return false;
	if (at < JMP_SIZE) {
		bool moves_all =
			at > first->length && !input->frugal && has_room_for_jump(input) && input->window(input) >= at;
		struct plan made = {.branches = {{.span = moves_all ? at : first->length}}, .hop_in_window = true};

		if (try_before_breakpoint(input, made, breakpoints, plan) ||
		    (breakpoints == 1U << at && try_under_breakpoint(input, at, plan)))
			return true;
	}
	input->stable = at;
	done = at > 1 && try_any_jump(input, plan);
	input->stable = stable;
	return done || try_bending(input, first->length, breakpoints, plan);
}

/*
 * A debugger that comes later puts its breakpoint on a function after the prologue, which a jump may reach past.
 * Sparing the likeliest place is worth some of the heap's room, which without ASLR starts right behind the program.
 */
static bool try_sparing_breakpoint(struct plan_input *input, const struct insn *first, struct plan *plan)
{
	struct prologue_ends ends = input->is_entry ? prologue_ends(input) : (struct prologue_ends){0};
	bool done = try_sparing(input, first, ends.possible, plan) ||
		    (ends.likeliest != ends.possible && try_sparing(input, first, ends.likeliest, plan));

	if (done || input->pressed || input->address > INT32_MAX)
		return done;
	input->pressed = true;
	done = try_sparing(input, first, ends.likeliest, plan);
	input->pressed = false;
	return done;
}

static bool is_plain_push(const struct insn *insn)
{
	return insn_is_with_register(insn, OP_PUSH) && !insn->rex2 && insn->length == 1 + !!insn->rex;
}

/* A run of pushes spells few addresses. So they stay as the lead, and the jump takes a later instruction. */
static bool try_after_pushes(const struct plan_input *input, struct plan *plan)
{
	size_t lead_limit = MIN(MIN(input->lead_limit, input->changeable), LEAD_MAX + 1), lead = 0;
	size_t span_max = MIN(MIN(input->owned, input->stable), input->in_function);
	struct insn insn;

	if (!input->is_entry || !decode(original_of(input), 0, &insn))
		return false;
	while (is_plain_push(&insn) && (lead += insn.length) < lead_limit && decode(original_of(input), lead, &insn) &&
	       moves_unnoticed(&insn) && lead + insn.length <= span_max && lead < input->one_way_in(input)) {
		struct plan made = {.branches = {{.lead = lead, .span = lead + insn.length}}};

		if (try_forms(input, draft_of(input, 0), &made) || try_eviction(input, 0, &made)) {
			*plan = made;
			return true;
		}
	}
	return false;
}

static size_t changeable_bytes(const struct plan_input *input, const struct insn *first)
{
	if (is_entered_past_prefix(input->before.bytes, input->before.size, first))
		return 1;
	return input->in_place ? MIN(sizeof(uint64_t), CACHE_LINE - input->address % CACHE_LINE) : ARCH_PATCH_MAX;
}

/* Whether the site behind could be a pun on these bytes. */
static bool spells_address(const struct plan_input *input, const uint8_t *bytes)
{
	uint32_t fixed = 0;
	intptr_t low;

	memcpy((char *)&fixed + input->behind - 1, bytes, JMP_SIZE - input->behind);
	low = (intptr_t)(input->address - input->behind + JMP_SIZE) + (int32_t)fixed;
	return low > 0 && input->find_hop_page(input, low, low + (1 << 8 * (input->behind - 1)) - 1, PLAN_BYTES);
}

/*
 * A `ret` that ends one function has only the next one's jump to be a pun on. In a position-dependent program half of
 * all displacements lead below zero, so that jump goes by a hop whose distance spells a better one.
 */
static void spell_for_site_behind(const struct plan_input *input, struct plan *plan)
{
	struct draft draft = draft_of(input, 0);
	struct plan made = {.branches = {{.span = plan->branches[0].span}}, .hop_in_window = true};

	memcpy(draft.bytes, plan->bytes, plan->length);
	if (!input->behind || input->address > INT32_MAX || plan->branches[0].lead ||
	    (plan->branches[0].hop && spells_address(input, draft.bytes)))
		return;
	for (size_t try = 0; try < SPELLING_TRIES * FORMS; try++) {
		draft = draft_of(input, 0);
		if (try_form(input, &draft, made.branches, jump_forms[try % FORMS],
			     try < FORMS ? 0 : hash_word(input->address + try) | 1) &&
		    !hops_collide(input, &made, draft.depends) && spells_address(input, draft.bytes)) {
			*plan = with_draft(made, &draft);
			return;
		}
	}
}

/* Filler after a return or a jump is as good as more bytes of that instruction. */
static size_t spare_bytes(const struct plan_input *input, const struct insn *first)
{
	size_t limit = MIN(MIN(input->owned, input->stable), JMP_SIZE);

	if (insn_falls_through(first) || first->length >= limit)
		return 0;
	return MIN(first->length == input->in_function ? input->dead_after(input) : input->spare,
		   limit - first->length);
}

enum plan_result arch_plan(struct plan_input *input, bool trap, struct plan *plan, const char **why)
{
	struct insn first;

	if (!input->in_function && !input->in_module)
		input->stable = MIN(input->stable, straight_line(input));

	*why = decode(original_of(input), 0, &first) ? relocate_refused(&first) : "the instruction cannot be decoded";
	if (!*why && input->owned < first.length)
		*why = "another probe lies inside the instruction";
	if (*why)
		return PLAN_REFUSED;
	input->changeable = changeable_bytes(input, &first);
	input->spare = spare_bytes(input, &first);
	*plan = (struct plan){
		.branches = {{.span = first.length}}, .bytes = {INT3}, .length = 1, .depends = first.length};
	if (trap)
		return PLAN_DONE;
	/* Nothing tells whether landing pads are enforced, but they come with a shadow stack. A breakpoint may be
	 * landed on. */
	if (insn_is_endbr(&first) && must_suit_shadow_stack()) {
		*why = "it is a landing pad, which a branch cannot replace";
		return PLAN_NO_BRANCH;
	}
	if (try_direct(input, false, plan) || try_sparing_breakpoint(input, &first, plan) ||
	    try_any_jump(input, plan) || try_after_pushes(input, plan)) {
		spell_for_site_behind(input, plan);
		return PLAN_DONE;
	}
	*why = "no branch fits in its first instruction";
	return PLAN_NO_BRANCH;
}
