/*
 * Finds a function's exits in one sweep. A byte of data must never be taken for a `ret` and patched, so the sweep has
 * to end where the function does, and to agree with every branch on where instructions start.
 */
#include "arch/exits.h"

#include "base/util.h"
#include "base/vec.h"
#include "exit_route.h"
#include "opcodes.h"

#define FILLER_ALIGNMENT 8
#define EPILOGUE_MAX 32

enum byte_mark { STARTS = 1, ENTERED = 2 };

struct sweep {
	struct code_view code;
	size_t inset;
	uint8_t *marks; /* for each byte */
	struct vec *exits;
	struct insn last, before_last;
	uintptr_t taken[RIP]; /* the fixed address that each register was last seen to get; or 0 */
	size_t epilogue;      /* where the run of such instructions that leads here starts */
	bool has_indirect, takes_own_address, runs_on;
};

static unsigned register_field(const struct insn *insn)
{
	return insn_extension(insn) | (insn->rex & REX_BIT_R ? 8 : 0);
}

static unsigned rm_field(const struct insn *insn)
{
	return insn_rm(insn) | (insn->rex & REX_BIT_B ? 8 : 0);
}

static bool has_prefix(const struct insn *insn, uint8_t prefix)
{
	return memchr(insn->bytes, prefix, insn->opcode_at);
}

static void note_taken(struct sweep *sweep, const struct insn *insn)
{
	struct memory_operand memory;

	if (insn_is(insn, OP_LEA) && insn_memory(insn, &memory) && memory.base == RIP)
		sweep->taken[register_field(insn)] = insn_end(insn) + memory.displacement;
	else if (insn_is(insn, OP_LEA) || insn_is(insn, OP_MOV_LOAD))
		sweep->taken[register_field(insn)] = 0;
	else if (insn_is(insn, OP_MOV_STORE) && insn_rm_is_register(insn))
		sweep->taken[rm_field(insn)] = 0;
}

/* A distance is loaded from a fixed table, and an address is added to it. Returns the table once, or 0. */
static uintptr_t take_table(struct sweep *sweep, const struct insn *jump)
{
	const struct insn *add = &sweep->last;
	struct memory_operand entry;
	uintptr_t table;

	if (!insn_rm_is_register(jump) || !insn_is(&sweep->before_last, OP_MOVSXD) || !insn_is_alu(add) ||
	    add->opcode / ALU_ROW != ALU_ADD || !insn_rm_is_register(add) ||
	    (rm_field(add) != rm_field(jump) && register_field(add) != rm_field(jump)) ||
	    !insn_memory(&sweep->before_last, &entry) || !entry.indexed || entry.displacement ||
	    (unsigned)entry.base >= COUNT_OF(sweep->taken))
		return 0;
	table = sweep->taken[entry.base];
	sweep->taken[entry.base] = 0;
	return table;
}

static void describe_indirect(const struct insn *jump, struct code_exit *exit)
{
	union route route = {.base = rm_field(jump), .index = NO_REGISTER, .is_known = !jump->rex2};
	const uint8_t *sib = jump->bytes + jump->modrm_at + 1;
	struct memory_operand memory;

	if (insn_memory(jump, &memory)) {
		route.is_memory = true;
		route.base = memory.base;
		route.displacement = memory.displacement;
		route.index = memory.indexed ? (*sib >> 3 & REGISTER_BITS) | (jump->rex & 2) << 2 : NO_REGISTER;
		route.shift = memory.indexed ? *sib >> 6 : 0;
		route.is_known &= !has_prefix(jump, PREFIX_FS) && !has_prefix(jump, PREFIX_GS) &&
				  !has_prefix(jump, PREFIX_ADDRESS_SIZE);
		if (route.is_known && memory.base == RIP)
			exit->target = insn_end(jump) + memory.displacement;
		route.is_known &= memory.base != RIP;
	}
	exit->route = route.word;
}

/* As a retpoline does. */
static bool puts_return_address(const struct insn *insn)
{
	struct memory_operand memory;

	return insn_is_with_register(insn, OP_PUSH) || (insn_is(insn, OP_MOV_STORE) && insn_memory(insn, &memory) &&
							memory.base == RSP && !memory.indexed && !memory.displacement);
}

static bool takes_frame_down(const struct insn *insn)
{
	struct memory_operand memory;

	if (insn_is(insn, OP_ALU_IMM) || insn_is(insn, OP_ALU_IMM8))
		return insn_rm_is_register(insn) && rm_field(insn) == RSP;
	if (insn_is(insn, OP_MOV_LOAD))
		return register_field(insn) == RBP && insn_memory(insn, &memory) && memory.base == RSP;
	return insn_is(insn, OP_LEAVE) || (insn_is(insn, OP_POP | RBP) && !insn->rex);
}

static const char *note_exit(struct sweep *sweep, const struct insn *insn)
{
	size_t at = insn->address - sweep->code.address;
	struct code_exit exit = {insn->address,
				 .epilogue = at - sweep->epilogue <= EPILOGUE_MAX ? at - sweep->epilogue : 0};

	if (insn->flow == FLOW_RETURN) {
		exit.way = WAY_RETURN;
		exit.is_plain_return = true;
		if (at && puts_return_address(&sweep->last))
			return EXITS_REFUSAL("it leaves by returning to an address that it has stored itself");
	} else if (insn->flow == FLOW_JUMP_INDIRECT) {
		exit.target = take_table(sweep, insn);
		exit.way = exit.target ? WAY_TABLE : WAY_INDIRECT;
		describe_indirect(insn, &exit);
		sweep->has_indirect = true;
	} else if (insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH) {
		exit.way = WAY_JUMP;
		exit.target = insn_target(insn);
		exit.route = (union route){.condition = insn->flow == FLOW_BRANCH ? insn_condition(insn) + 1 : 0}.word;
	} else {
		return EXITS_REFUSAL("it leaves by a kind of branch that cannot be followed");
	}
	return vec_append(sweep->exits, &exit, sizeof exit) ? NULL : EXITS_NO_MEMORY;
}

/* A branch or a call whose target is in the instruction. */
static bool is_direct(const struct insn *insn)
{
	return insn->flow >= FLOW_BRANCH && insn->flow <= FLOW_JUMP && insn->flow != FLOW_CALL_INDIRECT;
}

static const char *note_instruction(struct sweep *sweep, const struct insn *insn)
{
	size_t target = insn_target(insn) - sweep->code.address;
	struct memory_operand memory;

	/* OCaml pushes the address of an exception's handler. */
	if (insn_is_with_register(insn, OP_PUSH) && insn_is(&sweep->last, OP_LEA))
		sweep->takes_own_address = false;
	if (!insn_is_nop(insn) && insn_memory(insn, &memory) && memory.base == RIP) {
		size_t operand = insn_end(insn) + memory.displacement - sweep->code.address;

		if (operand > sweep->inset && operand < sweep->code.size && !insn_is(insn, OP_LEA))
			return EXITS_UNREADABLE;
		sweep->takes_own_address |= operand > sweep->inset && operand < sweep->code.size;
	}
	if (is_direct(insn) && target < sweep->code.size)
		sweep->marks[target] |= ENTERED;
	if ((is_direct(insn) && !insn_calls(insn) && (target <= sweep->inset || target >= sweep->code.size)) ||
	    (insn->flow >= FLOW_JUMP_INDIRECT && insn->flow != FLOW_STOP))
		return note_exit(sweep, insn);
	return NULL;
}

static const char *read_all(struct sweep *sweep)
{
	const char *why = NULL;
	struct insn insn;

	for (size_t at = 0; !why && at < sweep->code.size; at += insn.length) {
		if (!decode(sweep->code, at, &insn))
			return EXITS_UNREADABLE;
		sweep->marks[at] |= STARTS;
		/* glibc jumps over the prefix while there is one thread. */
		if (insn.bytes[0] == PREFIX_LOCK)
			sweep->marks[at + 1] |= STARTS;
		why = note_instruction(sweep, &insn);
		/* A function ends with a call only when that does not return. */
		if (!insn_is_nop(&insn))
			sweep->runs_on = insn_falls_through(&insn) && !insn_calls(&insn);
		/* Go may align a return with a nop. */
		if (!takes_frame_down(&insn) && !(insn_is_nop(&insn) && sweep->epilogue < at))
			sweep->epilogue = at + insn.length;
		note_taken(sweep, &insn);
		sweep->before_last = sweep->last;
		sweep->last = insn;
	}
	for (size_t at = 0; !why && at < sweep->code.size; at++)
		if (sweep->marks[at] == ENTERED)
			return EXITS_UNREADABLE;
	if (!why && sweep->takes_own_address && !sweep->has_indirect)
		return EXITS_UNREADABLE;
	return why || !sweep->runs_on ? why : EXITS_RUN_ON;
}

/* Long nops that align a label. A case of a switch may start with a short one, and in Go with any. */
static size_t filler_after(const struct sweep *sweep, size_t start)
{
	size_t end = start;
	struct insn insn;

	while (decode(sweep->code, end, &insn) && insn_is_nop(&insn) && !(sweep->marks[end] & ENTERED) &&
	       (insn.length > 1 || !sweep->has_indirect))
		end += insn.length;
	if (end == sweep->code.size || (sweep->code.address + end) % FILLER_ALIGNMENT || !(sweep->marks[end] & ENTERED))
		return 0;
	return MIN(end - start, INSN_MAX);
}

static void find_room(const struct sweep *sweep, struct code_exit *exit)
{
	size_t at = exit->address - sweep->code.address;
	struct insn insn;

	for (size_t back = 0; back < exit->epilogue; back++)
		if (sweep->marks[at - back] & ENTERED)
			exit->epilogue = back;
	if (decode(sweep->code, at, &insn) && !insn_falls_through(&insn))
		exit->spare = filler_after(sweep, at + insn.length);
}

const char *arch_scan_exits(struct code_view code, size_t inset, struct vec *exits)
{
	size_t first = VEC_COUNT(exits, struct code_exit);
	struct vec marks = {0};
	struct sweep sweep = {code, inset, vec_grow(&marks, code.size + 1), exits, .runs_on = true};
	const char *why = sweep.marks ? read_all(&sweep) : EXITS_NO_MEMORY;

	for (size_t i = first; !why && i < VEC_COUNT(exits, struct code_exit); i++)
		find_room(&sweep, VEC_AT(exits, struct code_exit, i));
	vec_free(&marks);
	return why;
}

bool arch_flow_step(struct code_view code, size_t offset, struct flow_step *step)
{
	struct code_exit exit = {0};
	struct insn insn;

	if (!decode(code, offset, &insn))
		return false;
	if (insn.flow == FLOW_JUMP_INDIRECT || insn.flow == FLOW_CALL_INDIRECT)
		describe_indirect(&insn, &exit);
	*step = (struct flow_step){
		.target = is_direct(&insn) ? insn_target(&insn) : 0,
		.word = exit.target,
		.length = insn.length,
		.falls_through = insn_falls_through(&insn),
		.calls = insn_calls(&insn),
		.is_filler = insn_is_nop(&insn),
		.leads_anywhere = insn.flow == FLOW_JUMP_INDIRECT && !exit.target,
	};
	return true;
}
