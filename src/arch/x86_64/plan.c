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

#define JMP_SIZE 5
#define JMP_NEAR 0xe9
#define NOP 0x90
#define INT3 0xcc
#define JCC_SHORT 0x70
#define PREFIX_LOCK 0xf0
#define PREFIX_CS 0x2e /* means nothing in 64-bit mode, and shifts which bytes are punned */
#define DEPENDS_MAX 15
#define EVICTION_TRIES 6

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
};

static struct code_view original_of(const struct plan_room *room)
{
	return (struct code_view){room->original, room->readable, room->address};
}

/* Turns the instruction at `branch` into a jump of this form. A nonzero `salt` asks for some other result. */
static bool try_form(const struct plan_room *room, struct draft *draft, struct plan_branch *branch, struct form form,
		     uint32_t salt)
{
	size_t field = branch->offset + form.prefixes + 1, end = field + form.displacement_size;
	size_t own_end = MIN((size_t)branch->offset + branch->span, room->changeable);
	size_t free_bytes = MIN(own_end, end) - field;
	uintptr_t next = room->address + end, low, high;
	uint64_t fixed = 0;

	if (field > own_end || end > MIN(room->stable, DEPENDS_MAX))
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
	branch->hop = (form.displacement_size == 1 ? room->find_padding : room->find_landing)(room, low, high,
											      branch->offset);
	if (!branch->hop)
		return false;
	memset(draft->bytes + branch->offset, PREFIX_CS, form.prefixes);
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

static bool hops_collide(const struct plan_room *room, const struct plan *plan, size_t depends)
{
	for (size_t i = 0; i < COUNT_OF(plan->branches) && plan->branches[i].span; i++) {
		if (plan->branches[i].hop - room->address < depends)
			return true;
		for (size_t other = 0; other < i; other++)
			if (distance(plan->branches[i].hop, plan->branches[other].hop) < ARCH_HOP_SIZE)
				return true;
	}
	return false;
}

static bool try_forms(const struct plan_room *room, struct draft draft, struct plan *plan)
{
	for (size_t i = 0; i < COUNT_OF(forms); i++) {
		struct draft done = draft;

		if (!try_form(room, &done, &plan->branches[0], forms[i], 0) || hops_collide(room, plan, done.depends))
			continue;
		plan->length = done.length;
		plan->depends = done.depends;
		memcpy(plan->bytes, done.bytes, plan->length);
		return true;
	}
	return false;
}

static struct draft draft_of(const struct plan_room *room)
{
	struct draft draft = {.depends = 0};

	memcpy(draft.bytes, room->future, sizeof draft.bytes);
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

/* The instructions after the first that could be moved aside. */
struct victims {
	struct plan_branch all[ARCH_PATCH_MAX];
	size_t count;
};

static struct victims find_victims(const struct plan_room *room, bool calls)
{
	size_t limit = MIN(MIN(room->owned, room->stable), room->changeable);
	struct insn insn = {.flow = FLOW_NEXT};
	struct victims victims = {.count = 0};

	if (room->in_function)
		limit = MIN(limit, room->in_functions);
	/* What follows a jump may be data, unless a function starts there. */
	for (size_t at = 0; (insn_falls_through(&insn) || room->starts >> at & 1) &&
			    decode(original_of(room), at, &insn) && at + insn.length <= limit;
	     at += insn.length)
		if (at && !is_entered_past_prefix(room->original, at, &insn) &&
		    (moves_unnoticed(&insn) || (calls && insn_calls(&insn) && !relocate_refused(&insn))))
			victims.all[victims.count++] = (struct plan_branch){.offset = at, .span = insn.length};
	return victims;
}

/* Evicts `levels` of the first `count` victims, the last one first, since each spells with the bytes that follow it. */
/* NOLINTNEXTLINE(misc-no-recursion): two levels at most */
static bool try_evicting(const struct plan_room *room, const struct victims *victims, size_t count, size_t levels,
			 struct draft draft, struct plan *plan)
{
	if (!levels)
		return try_forms(room, draft, plan);
	for (size_t i = levels - 1; i < count; i++) {
		for (size_t try = 0; try < EVICTION_TRIES * COUNT_OF(forms); try++) {
			struct draft changed = draft;

			plan->branches[levels] = victims->all[i];
			if (try_form(room, &changed, &plan->branches[levels], forms[try % COUNT_OF(forms)],
				     try < COUNT_OF(forms) ? 0 : hash_word(try) | 1) &&
			    try_evicting(room, victims, i, levels - 1, changed, plan))
				return true;
		}
	}
	plan->branches[levels] = (struct plan_branch){0};
	return false;
}

/* A moved call costs a mispredicted return, so it is the last choice. */
static bool try_eviction(const struct plan_room *room, struct plan *plan)
{
	for (int calls = 0; calls < 2; calls++) {
		struct victims victims = find_victims(room, calls);

		for (size_t levels = 1; levels < COUNT_OF(plan->branches); levels++)
			if (try_evicting(room, &victims, victims.count, levels, draft_of(room), plan))
				return true;
	}
	return false;
}

static bool has_room_for_jump(const struct plan_room *room)
{
	return MIN(MIN(room->owned, room->stable), room->changeable) >= JMP_SIZE;
}

/* A compiler's patch site of one-byte nops: the displacement is made of bytes that run as those would. */
static bool try_nop_sled(const struct plan_room *room, struct plan *plan)
{
	static const uint8_t harmless[4] = {NOP, PREFIX_CS, 0x26, 0x36};

	if (!has_room_for_jump(room) || memcmp(room->original, "\x90\x90\x90\x90\x90", JMP_SIZE) != 0)
		return false;
	for (unsigned choice = 0; choice < 256; choice++) {
		uint8_t bytes[JMP_SIZE] = {JMP_NEAR};
		int32_t displacement;
		uintptr_t hop;

		for (unsigned i = 0; i < 4; i++)
			bytes[4 - i] = harmless[choice >> 2 * i & 3];
		memcpy(&displacement, bytes + 1, sizeof displacement);
		hop = room->address + JMP_SIZE + displacement;
		if ((intptr_t)hop > 0 && room->find_landing(room, hop, hop, 0)) {
			*plan = (struct plan){
				.branches = {{hop, 0, JMP_SIZE}}, .length = JMP_SIZE, .depends = JMP_SIZE};
			memcpy(plan->bytes, bytes, JMP_SIZE);
			return true;
		}
	}
	return false;
}

/* A plain jump over whole instructions, and over the padding that follows a function that ends sooner. */
static bool try_direct(const struct plan_room *room, bool several, struct plan *plan)
{
	size_t span = 0;
	struct insn insn;

	if (!has_room_for_jump(room))
		return false;
	do {
		if (!decode(original_of(room), span, &insn) || (span && !several) ||
		    (several && !moves_unnoticed(&insn)))
			return false;
		span += insn.length;
	} while (span < JMP_SIZE && insn_falls_through(&insn));
	if (span < JMP_SIZE && (span != room->in_function || span + room->dead_after(room) < JMP_SIZE))
		return false;
	if (several && (span > room->in_function || span > room->stable || room->window(room) < MIN(span, JMP_SIZE)))
		return false;
	*plan = (struct plan){.branches = {{.span = span}}, .length = JMP_SIZE, .depends = MAX(span, JMP_SIZE)};
	return true;
}

/* In generated code, only what surely runs next is sure to stay. */
static size_t straight_line(const struct plan_room *room)
{
	struct insn insn = {.flow = FLOW_NEXT};
	size_t size = 0;

	while (insn_falls_through(&insn) && !insn_calls(&insn) && decode(original_of(room), size, &insn))
		size += insn.length;
	return size;
}

static size_t changeable_bytes(const struct plan_room *room, const struct insn *first)
{
	if (is_entered_past_prefix(room->before.bytes, room->before.size, first))
		return 1;
	return room->in_place ? MIN(sizeof(uint64_t), CACHE_LINE - room->address % CACHE_LINE) : ARCH_PATCH_MAX;
}

enum plan_result arch_plan(struct plan_room *room, bool trap, struct plan *plan, const char **why)
{
	struct insn first;

	if (!room->in_function)
		room->stable = MIN(room->stable, straight_line(room));

	*why = decode(original_of(room), 0, &first) ? relocate_refused(&first) : "the instruction cannot be decoded";
	if (!*why && room->owned < first.length)
		*why = "another probe lies inside the instruction";
	if (*why)
		return PLAN_REFUSED;
	room->changeable = changeable_bytes(room, &first);
	*plan = (struct plan){
		.branches = {{.span = first.length}}, .bytes = {INT3}, .length = 1, .depends = first.length};
	if (trap || try_direct(room, false, plan) || (!room->frugal && try_direct(room, true, plan)) ||
	    try_nop_sled(room, plan) || try_forms(room, draft_of(room), plan) ||
	    (room->frugal && try_direct(room, true, plan)) || try_eviction(room, plan))
		return PLAN_DONE;
	*why = "no branch fits in its first instruction";
	return PLAN_NO_BRANCH;
}

bool arch_is_breakpoint(const uint8_t *code)
{
	return code[0] == INT3;
}
