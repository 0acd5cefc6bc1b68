/*
 * Finds room for a five-byte jump at an instruction that may be one byte long.
 *
 * While threads run, a patch may change only bytes of the instruction that it replaces, since a thread may be stopped
 * at the next. So the jump is a short one to a hop in nearby padding, or a pun: the high bytes of its displacement are
 * the instructions that follow, and a hop is put at the address they spell. If neither works, following instructions
 * are moved to detours of their own in the same way, only to make them spell something else.
 */
#include "arch/common/relocate.h"
#include "base/util.h"
#include "opcodes.h"
#include "prologue.h"

#define JMP_SIZE 5
#define JMP_NEAR 0xe9
#define NOP 0x90
#define JCC_SHORT 0x70
#define PREFIX_CS 0x2e /* means nothing in 64-bit mode, and shifts which bytes are punned */
#define DEPENDS_MAX 15
#define EVICTION_TRIES 6
#define LAST_EVICTION_TRIES 16 /* for Go's code, which has few other ways, and as the last resort */
#define TWIN_TRIES 4
#define SPELLING_TRIES 12

struct form {
	uint8_t prefixes;
	uint8_t displacement_size;
};

/* A short jump takes no memory, so it comes first. */
static const struct form forms[] = {{0, 1}, {0, 4}, {1, 4}, {2, 4}, {3, 4}, {1, 1}};

/* The bytes from the site on as they will be, and how many of them the branches so far write and rely on. */
struct draft {
	uint8_t bytes[PLAN_BYTES];
	size_t length, depends;
	uint32_t breakpoints; /* bit n: one may come at byte n, which the branches must survive */
};

static struct code_view original_of(const struct plan_input *input)
{
	return (struct code_view){input->original, input->readable, input->address};
}

/* A breakpoint may change a byte of the jump's displacement, which starts at `field`. The jump then leads to a twin. */
static bool find_twins(const struct plan_input *input, const struct draft *draft, size_t field, struct form form,
		       struct plan_branch *branch)
{
	memset(branch->twins, 0, sizeof branch->twins);
	for (size_t byte = 0; byte < form.displacement_size; byte++) {
		uint8_t under = draft->bytes[field + byte];
		int64_t change = byte == 3 ? (int8_t)INT3 - (int8_t)under : INT3 - under;
		uintptr_t twin = branch->hop + change * (1 << 8 * byte);

		if (!(draft->breakpoints >> (field + byte) & 1))
			continue;
		if (form.displacement_size == 1 || (intptr_t)twin <= 0 || distance(twin, branch->hop) < ARCH_HOP_SIZE)
			return false;
		branch->twins[byte] = input->find_hop_page(input, twin, twin, branch->offset + branch->lead);
		if (!branch->twins[byte])
			return false;
	}
	return true;
}

/* Turns the instruction at `branch` into a jump of this form. A nonzero `salt` asks for some other result. */
static bool try_form(const struct plan_input *input, struct draft *draft, struct plan_branch *branch, struct form form,
		     uint32_t salt)
{
	size_t start = branch->offset + branch->lead, field = start + form.prefixes + 1,
	       end = field + form.displacement_size;
	size_t own_end = MIN(branch->offset + branch->span + (branch->offset ? 0 : input->spare), input->changeable);
	size_t free_bytes = MIN(own_end, end) - field;
	uintptr_t next = input->address + end, low, high;
	uint64_t fixed = 0;

	if (field > own_end || end > MIN(input->stable, DEPENDS_MAX))
		return false;
	for (size_t i = free_bytes; i < form.displacement_size; i++)
		fixed |= (uint64_t)draft->bytes[field + i] << 8 * i;
	if (free_bytes == form.displacement_size)
		fixed = UINT64_C(1) << (8 * free_bytes - 1);
	low = next + sign_extend(fixed, 8 * form.displacement_size);
	high = low + (UINT64_C(1) << 8 * free_bytes) - 1;
	if ((intptr_t)high < 0)
		return false;
	low = (intptr_t)low < 0 ? 0 : low;
	if (salt) {
		low += salt % (high - low + 1);
		high = MIN(high, low + 63);
	}
	branch->hop =
		(form.displacement_size == 1 ? input->find_padding : input->find_hop_page)(input, low, high, start);
	if (!branch->hop || !find_twins(input, draft, field, form, branch))
		return false;
	memset(draft->bytes + start, PREFIX_CS, form.prefixes);
	draft->bytes[field - 1] = form.displacement_size == 1 ? JMP_SHORT : JMP_NEAR;
	for (size_t i = 0; i < free_bytes; i++)
		draft->bytes[field + i] = (branch->hop - next) >> 8 * i;
	/* Nothing runs the rest of the instruction, so an evicted one may spell anything there. */
	for (size_t i = end; salt && i < own_end; i++)
		draft->bytes[i] = salt >> 8 * (i % 4) & 0x7f;
	draft->length = MAX(draft->length, own_end);
	draft->depends = MAX(draft->depends, MAX(end, (size_t)branch->offset + branch->span));
	return true;
}

static bool hops_collide(const struct plan_input *input, const struct plan *plan, size_t depends)
{
	uintptr_t hops[(1 + COUNT_OF(plan->branches->twins)) * COUNT_OF(plan->branches)];
	size_t count = 0;

	for (size_t i = 0; i < COUNT_OF(plan->branches) && plan->branches[i].span; i++) {
		hops[count++] = plan->branches[i].hop;
		for (size_t byte = 0; byte < COUNT_OF(plan->branches->twins); byte++)
			if (plan->branches[i].twins[byte])
				hops[count++] = plan->branches[i].twins[byte];
	}
	for (size_t i = 0; i < count; i++) {
		if (hops[i] - input->address < depends)
			return true;
		for (size_t other = 0; other < i; other++)
			if (distance(hops[i], hops[other]) < ARCH_HOP_SIZE)
				return true;
	}
	return false;
}

static struct plan with_draft(struct plan plan, const struct draft *draft)
{
	plan.length = draft->length;
	plan.depends = draft->depends;
	memcpy(plan.bytes, draft->bytes, plan.length);
	return plan;
}

static bool try_forms(const struct plan_input *input, struct draft draft, struct plan *plan)
{
	for (size_t i = 0; i < COUNT_OF(forms); i++) {
		struct draft done = draft;

		if (!try_form(input, &done, &plan->branches[0], forms[i], 0) || hops_collide(input, plan, done.depends))
			continue;
		*plan = with_draft(*plan, &done);
		return true;
	}
	return false;
}

static struct draft draft_of(const struct plan_input *input, uint32_t breakpoints)
{
	struct draft draft = {.breakpoints = breakpoints};

	memcpy(draft.bytes, input->future, sizeof draft.bytes);
	return draft;
}

/* A thread that sleeps in a moved system call, or is cancelled there, would have no unwind table. */
static bool moves_unnoticed(const struct insn *insn)
{
	return !relocate_refused(insn) && !insn_calls(insn) && !insn_is_syscall(insn) && !insn_is_endbr(insn) &&
	       insn->flow != FLOW_STOP;
}

/* glibc jumps over a lock prefix while there is one thread, so the rest of that instruction is one too. */
static bool is_entered_past_prefix(const uint8_t *before, size_t size, const struct insn *insn)
{
	return insn->bytes[0] == PREFIX_LOCK && size >= 2 && before[size - 2] >> 4 == JCC_SHORT >> 4 &&
	       before[size - 1] == 1;
}

/* In generated code, only what surely runs next is sure to stay. */
static size_t straight_line(const struct plan_input *input)
{
	struct insn insn = {.flow = FLOW_NEXT};
	size_t size = 0;

	while (insn_falls_through(&insn) && !insn_calls(&insn) && decode(original_of(input), size, &insn))
		size += insn.length;
	return size;
}

/* The instructions after the first that could be moved aside. */
struct victims {
	struct plan_branch all[ARCH_PATCH_MAX];
	size_t count;
};

/* Whether what runs on from this instruction is code. Outside any function, a call may be the last of it. */
static bool leads_on(const struct plan_input *input, const struct insn *insn)
{
	size_t end = insn_end(insn) - input->address;

	return insn_falls_through(insn) &&
	       (end < input->in_functions || (end > input->in_functions && !insn_calls(insn)));
}

static bool is_known_start(const struct plan_input *input, size_t at)
{
	return input->starts >> at & 1 || (input->is_exit && at < input->in_function);
}

/*
 * What follows a jump may be data. Filler is not, though what it aligns may be. A long victim may end past the bytes
 * that can be changed, since its jump needs only the first few.
 */
static struct victims find_victims(const struct plan_input *input, size_t first, bool calls)
{
	size_t limit = MIN(MIN(input->owned, input->stable), DEPENDS_MAX);
	struct victims victims = {.count = 0};
	bool is_code = true;
	struct insn insn;

	for (size_t at = 0;
	     at < input->changeable && decode(original_of(input), at, &insn) && at + insn.length <= limit;
	     at += insn.length) {
		bool is_filler;

		is_code = is_code || is_known_start(input, at);
		is_filler = !is_code && insn_is_nop(&insn) && insn.length > 1;
		is_code = is_code || (!is_filler && input->is_vital && input->is_branch_target(input, at));
		if (!(is_code || is_filler) || (at < input->in_functions && at + insn.length > input->in_functions))
			break;
		if (at >= first && !is_entered_past_prefix(input->original, at, &insn) &&
		    (moves_unnoticed(&insn) || (calls && insn_calls(&insn) && !relocate_refused(&insn))))
			victims.all[victims.count++] = (struct plan_branch){.offset = at, .span = insn.length};
		is_code = is_code && leads_on(input, &insn);
	}
	return victims;
}

/* Evicts `levels` of the first `count` victims, the last one first, since each spells with the bytes that follow it. */
/* NOLINTNEXTLINE(misc-no-recursion): two levels at most */
static bool try_evicting(const struct plan_input *input, const struct victims *victims, size_t count, size_t levels,
			 struct draft draft, struct plan *plan)
{
	size_t tries = (input->is_go || input->is_vital) && levels == 1 ? LAST_EVICTION_TRIES : EVICTION_TRIES;

	if (!levels)
		return try_forms(input, draft, plan);
	for (size_t i = levels - 1; i < count; i++) {
		for (size_t try = 0; try < tries * COUNT_OF(forms); try++) {
			struct draft changed = draft;

			plan->branches[levels] = victims->all[i];
			if (try_form(input, &changed, &plan->branches[levels], forms[try % COUNT_OF(forms)],
				     try < COUNT_OF(forms) ? 0 : hash_word(try) | 1) &&
			    try_evicting(input, victims, i, levels - 1, changed, plan))
				return true;
		}
	}
	plan->branches[levels] = (struct plan_branch){0};
	return false;
}

/* A moved call costs a mispredicted return, so it is the last choice. */
static bool try_eviction(const struct plan_input *input, uint32_t breakpoints, struct plan *plan)
{
	for (int calls = 0; calls < 2; calls++) {
		struct victims victims = find_victims(input, plan->branches[0].span + input->spare, calls);

		for (size_t levels = 1; levels < COUNT_OF(plan->branches); levels++)
			if (try_evicting(input, &victims, victims.count, levels, draft_of(input, breakpoints), plan))
				return true;
	}
	return false;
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
	for (size_t try = 0; try < TWIN_TRIES * COUNT_OF(forms); try++) {
		struct draft draft = draft_of(input, breakpoints);

		if (!try_form(input, &draft, made.branches, forms[try % COUNT_OF(forms)],
			      try < COUNT_OF(forms) ? 0 : hash_word(input->address + try) | 1) ||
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

/* A debugger that comes later puts its breakpoint on a function after the prologue, which a jump may reach past. */
static bool try_sparing_breakpoint(struct plan_input *input, const struct insn *first, struct plan *plan)
{
	struct prologue_ends ends = input->is_entry ? prologue_ends(input) : (struct prologue_ends){0};

	return try_sparing(input, first, ends.possible, plan) ||
	       (ends.likeliest != ends.possible && try_sparing(input, first, ends.likeliest, plan));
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
	for (size_t try = 0; try < SPELLING_TRIES * COUNT_OF(forms); try++) {
		draft = draft_of(input, 0);
		if (try_form(input, &draft, made.branches, forms[try % COUNT_OF(forms)],
			     try < COUNT_OF(forms) ? 0 : hash_word(input->address + try) | 1) &&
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
	    try_any_jump(input, plan)) {
		spell_for_site_behind(input, plan);
		return PLAN_DONE;
	}
	*why = "no branch fits in its first instruction";
	return PLAN_NO_BRANCH;
}
