#include "jump_forms.h"

#include "arch/common/relocate.h"
#include "base/util.h"

#define JCC_SHORT 0x70
#define EVICTION_TRIES 6
#define LAST_EVICTION_TRIES 16 /* for Go's code, which has few other ways, and as the last resort */

/* A short jump takes no memory, so it comes first. */
const struct form jump_forms[FORMS] = {{0, 1}, {0, 4}, {1, 4}, {2, 4}, {3, 4}, {1, 1}};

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

bool try_form(const struct plan_input *input, struct draft *draft, struct plan_branch *branch, struct form form,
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

bool hops_collide(const struct plan_input *input, const struct plan *plan, size_t depends)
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

struct plan with_draft(struct plan plan, const struct draft *draft)
{
	plan.length = draft->length;
	plan.depends = draft->depends;
	memcpy(plan.bytes, draft->bytes, plan.length);
	return plan;
}

bool try_forms(const struct plan_input *input, struct draft draft, struct plan *plan)
{
	for (size_t i = 0; i < FORMS; i++) {
		struct draft done = draft;

		if (!try_form(input, &done, &plan->branches[0], jump_forms[i], 0) ||
		    hops_collide(input, plan, done.depends))
			continue;
		*plan = with_draft(*plan, &done);
		return true;
	}
	return false;
}

struct draft draft_of(const struct plan_input *input, uint32_t breakpoints)
{
	struct draft draft = {.breakpoints = breakpoints};

	memcpy(draft.bytes, input->future, sizeof draft.bytes);
	return draft;
}

bool moves_unnoticed(const struct insn *insn)
{
	return !relocate_refused(insn) && !insn_calls(insn) && !insn_is_syscall(insn) && !insn_is_endbr(insn) &&
	       insn->flow != FLOW_STOP;
}

bool is_entered_past_prefix(const uint8_t *before, size_t size, const struct insn *insn)
{
	return insn->bytes[0] == PREFIX_LOCK && size >= 2 && before[size - 2] >> 4 == JCC_SHORT >> 4 &&
	       before[size - 1] == 1;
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
		for (size_t try = 0; try < tries * FORMS; try++) {
			struct draft changed = draft;

			plan->branches[levels] = victims->all[i];
			if (try_form(input, &changed, &plan->branches[levels], jump_forms[try % FORMS],
				     try < FORMS ? 0 : hash_word(try) | 1) &&
			    try_evicting(input, victims, i, levels - 1, changed, plan))
				return true;
		}
	}
	plan->branches[levels] = (struct plan_branch){0};
	return false;
}

/* A moved call costs a mispredicted return, so it is the last choice. */
bool try_eviction(const struct plan_input *input, uint32_t breakpoints, struct plan *plan)
{
	for (int calls = 0; calls < 2; calls++) {
		struct victims victims = find_victims(input, plan->branches[0].span + input->spare, calls);

		for (size_t levels = 1; levels < COUNT_OF(plan->branches); levels++)
			if (try_evicting(input, &victims, victims.count, levels, draft_of(input, breakpoints), plan))
				return true;
	}
	return false;
}
