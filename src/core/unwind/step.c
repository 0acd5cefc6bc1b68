#include "core/unwind/step.h"

#include "base/syscalls.h"
#include "core/hit/return_stubs.h"
#include "core/unwind/expression.h"
#include "core/unwind/go_frames.h"
#include "core/unwind/made_code.h"
#include "core/unwind/own_objects.h"
#include "core/unwind/program_frames.h"
#include "core/unwind/read_frame.h"

#define SIGRETURN_BYTES 16	     /* what arch_interrupted_pc_at() may read */
#define CHAINED_FRAME_MAX (16 << 20) /* a frame pointer that is further off is some other value */
#define USER_ADDRESS_BITS 56

static const struct return_slot *slot_in_use(uintptr_t pc)
{
	const struct return_slot *slot = return_slot_at(pc);

	return slot && (size_t)(slot - return_slots) < LOAD(stub_supply.mapped) && slot->caller ? slot : NULL;
}

static bool find_fde(uintptr_t address, struct frame_code *code)
{
	size_t count = code->table ? eh_frame_count(LOADED_MEMORY, code->table) : 0;

	if (!count)
		return false;
	code->index = eh_frame_search(code->table, count, address);
	return fde_parse(LOADED_MEMORY, eh_frame_entry(code->table, code->index), &code->fde) &&
	       address - code->fde.start < code->fde.size;
}

/* The bounds that the loader gives may be those of one segment only, so they are not used. */
static bool find_in_module(uintptr_t address, struct frame_code *code)
{
	struct dl_find_object object;

	code->is_in_module = _dl_find_object((void *)address, &object) == 0;
	code->is_resident = code->is_in_module && object_is_resident(object.dlfo_link_map);
	code->table = code->is_in_module ? (uintptr_t)object.dlfo_eh_frame : 0;
	code->index = 0;
	return find_fde(address, code);
}

static bool starts_function(uintptr_t pc, const struct frame_code *code)
{
	size_t count = code->table ? eh_frame_count(LOADED_MEMORY, code->table) : 0;

	return count && eh_frame_start(code->table, eh_frame_search(code->table, count, pc)) == pc;
}

/* The loader's first instructions, which call the libraries' constructors, have no table on x86_64. */
static bool is_in_loader(uintptr_t pc)
{
	struct dl_find_object object;

	return _dl_find_object((void *)pc, &object) == 0 && object_is_loader(object.dlfo_link_map);
}

/* A signal may have come from a wild jump, or from code whose protection key its handler lacks. */
static enum code_kind kind_of(uintptr_t pc, bool is_stopped, struct frame_code *code)
{
	bool has_fde, can_read;

	if (pc < PAGE_MIN || pc >> USER_ADDRESS_BITS)
		return CODE_NONE;
	if (return_slot_at(pc))
		return slot_in_use(pc) ? CODE_STUB : CODE_NONE;
	if (made_code_find(pc))
		return CODE_DETOUR;
	if (go_frame_at(pc, is_stopped).kind) {
		code->is_in_module = code->is_resident = true;
		return CODE_GO;
	}
	has_fde = find_in_module(pc - !is_stopped, code);
	if (has_fde && pc == code->fde.start + code->fde.size && unwind_follows_no_call(pc))
		return CODE_BASE;
	if (has_fde && !code->fde.signal_frame)
		return CODE_TABLE;
	can_read = is_readable(align_down(pc, sizeof pc));
	if (can_read && (pc % PAGE_MIN <= PAGE_MIN - SIGRETURN_BYTES || is_readable(align_up(pc, PAGE_MIN)))) {
		code->context_offset = arch_interrupted_pc_at(pc, 0);
		if (code->context_offset)
			return CODE_SIGRETURN;
	}
	if (has_fde)
		return CODE_TABLE;
	if (frames_are_read && code->is_resident && !is_in_library(pc))
		return frame_read(pc, is_stopped, code);
	if (!is_stopped && (starts_function(pc, code) || is_in_loader(pc)))
		return CODE_BASE;
	return can_read || code->is_in_module ? CODE_CHAIN : CODE_NONE;
}

void frame_code_find(uintptr_t pc, bool is_stopped, struct frame_code *code)
{
	code->is_in_module = code->is_resident = false;
	code->kind = kind_of(pc, is_stopped, code);
}

/* What a table says of one frame. */
struct row {
	const struct fde *fde;
	struct frame_rules frame;
	struct register_rules registers;
	uintptr_t cfa;
};

static bool find_cfa(struct row *row, const struct registers *registers, struct stack_memory *memory)
{
	struct register_rule saved_fp = row->registers.of[UNWIND_FP];

	row->cfa = 0;
	if (row->frame.cfa.reg < 0)
		return unwind_expression(fde_expression(row->fde, row->frame.cfa_expression), registers, memory,
					 &row->cfa);
	if (register_get(registers, unwind_index(row->frame.cfa.reg), &row->cfa)) {
		row->cfa += row->frame.cfa.cfa_offset;
		return true;
	}
	/* A frame pointer points at the place where its function saved the one before. */
	if (!registers->came_by_chain || row->frame.cfa.reg != ARCH_DWARF_SP || saved_fp.kind != RULE_AT_OFFSET)
		return false;
	row->cfa = registers->of[UNWIND_FP] - saved_fp.operand;
	return true;
}

static bool find_register(const struct row *row, int index, const struct registers *registers,
			  struct stack_memory *memory, uintptr_t *value)
{
	struct register_rule rule = row->registers.of[index];

	*value = row->cfa;
	switch (rule.kind) {
	case RULE_SAME:
		return index == UNWIND_SP || register_get(registers, index, value);
	case RULE_IN_REGISTER:
		return register_get(registers, unwind_index(rule.operand), value);
	case RULE_IS_OFFSET:
	case RULE_AT_OFFSET:
		*value += rule.operand;
		return rule.kind == RULE_IS_OFFSET || stack_memory_read(memory, *value, value);
	case RULE_IS_EXPRESSION:
	case RULE_AT_EXPRESSION:
		return unwind_expression(fde_expression(row->fde, rule.operand), registers, memory, value) &&
		       (rule.kind == RULE_IS_EXPRESSION || stack_memory_read(memory, *value, value));
	default:
		return false;
	}
}

static bool leave_by_table(struct registers *registers, const struct fde *fde, struct stack_memory *memory)
{
	int return_index = unwind_index(fde->return_column);
	struct registers caller = {.is_stopped = fde->signal_frame};
	struct register_rule return_rule;
	struct row row = {fde};
	uintptr_t pc;

	row.frame = fde_registers_at(fde, registers->of[UNWIND_PC] - !registers->is_stopped, &row.registers);
	if (return_index < 0 || !find_cfa(&row, registers, memory))
		return false;
	/* Only a function that has called nothing can still have its return address in the link register. */
	return_rule = row.registers.of[return_index];
	if (return_rule.kind == RULE_SAME && (!registers->is_stopped || return_index == UNWIND_PC))
		return false;
	for (int i = 0; i < UNWIND_REGISTERS; i++)
		if (find_register(&row, i, registers, memory, &caller.of[i]))
			caller.known |= REGISTER_BIT(i);
	if (!register_get(&caller, return_index, &pc))
		return false;
	caller.of[UNWIND_PC] =
		ARCH_SIGNS && row.frame.return_signed ? arch_authenticate(pc, row.cfa, fde->second_key) : pc;
	caller.known |= REGISTER_BIT(UNWIND_PC);
	/* glibc's table for lazy binding on aarch64 omits what the PLT pushed, so its stack pointer is wrong. */
	if (return_rule.kind == RULE_AT_OFFSET && return_rule.operand > ARCH_RETURN_SLOT && !fde->signal_frame &&
	    row.registers.of[UNWIND_SP].kind == RULE_SAME)
		caller.known &= ~REGISTER_BIT(UNWIND_SP);
	*registers = caller;
	return true;
}

static bool leave_by_chain(struct registers *registers, struct stack_memory *memory)
{
	uintptr_t link, next, pc;

	if (!register_get(registers, UNWIND_CHAIN, &link) || link % sizeof link ||
	    link - registers->of[UNWIND_SP] > CHAINED_FRAME_MAX || !stack_memory_read(memory, link, &next))
		return false;
	if (UNWIND_CHAIN == UNWIND_SP && next - link - 1 > CHAINED_FRAME_MAX)
		return false;
	if (!stack_memory_read(memory, (UNWIND_CHAIN == UNWIND_SP ? next : link) + UNWIND_CHAIN_RETURN, &pc))
		return false;
	/* Where the stack pointer is not known, this is the least that it can be. */
	registers->of[UNWIND_SP] = link + UNWIND_CHAIN_RETURN + sizeof pc;
	registers->of[UNWIND_CHAIN] = next;
	registers->of[UNWIND_PC] = pc & UNWIND_ADDRESS_MASK;
	registers->known = REGISTER_BIT(UNWIND_PC) | REGISTER_BIT(UNWIND_CHAIN);
	if (UNWIND_CHAIN_SP)
		registers->known |= REGISTER_BIT(UNWIND_SP);
	registers->is_stopped = false;
	registers->came_by_chain = true;
	return true;
}

static bool leave_signal(struct registers *registers, uintptr_t context_offset, struct stack_memory *memory)
{
	uintptr_t sp;

	if (!register_get(registers, UNWIND_SP, &sp))
		return false;
	for (int i = 0; i < UNWIND_REGISTERS; i++)
		if (!stack_memory_read(memory, sp + context_offset + unwind_signal_offset(i), &registers->of[i]))
			return false;
	registers->known = ALL_REGISTERS;
	registers->is_stopped = true;
	registers->came_by_chain = false;
	return true;
}

/* A stub's frame is empty, unless a signal has stopped its own instructions. */
static bool leave_stub(struct registers *registers, struct stack_memory *memory)
{
	uintptr_t pc = registers->of[UNWIND_PC];
	int depth = pc % ARCH_STUB_SIZE == ARCH_STUB_RETURN ? 0 : arch_stub_depth(pc);
	struct frame_code pool;

	if (depth >= 0)
		registers->of[UNWIND_SP] += depth;
	else if (!find_in_module(pc, &pool) || !leave_by_table(registers, &pool.fde, memory))
		return false;
	registers->of[UNWIND_PC] = real_caller(pc);
	registers->is_stopped = false;
	return true;
}

/* Goes to the instruction that it stands for. */
static bool leave_detour(struct registers *registers, struct stack_memory *memory)
{
	static const uint8_t scratch[DETOUR_SCRATCH] = ARCH_DWARF_SCRATCH;
	const struct made_code *code = made_code_find(registers->of[UNWIND_PC]);
	const struct detour_row *row = code ? made_code_row(code, registers->of[UNWIND_PC]) : NULL;

	if (!row)
		return false;
	registers->of[UNWIND_SP] += row->depth;
	registers->of[UNWIND_PC] = code->origin + row->pc;
	registers->is_stopped = true;
	for (size_t i = 0; i < DETOUR_SCRATCH; i++)
		if (row->saved[i] &&
		    !stack_memory_read(memory, registers->of[UNWIND_SP] - row->saved[i], &registers->of[scratch[i]]))
			return false;
	return true;
}

bool frame_leave(struct registers *registers, const struct frame_code *code, struct stack_memory *memory)
{
	/* What is taken for a frame pointer may be any other value the next time. */
	memory->pc = code->kind == CODE_CHAIN ? 0 : registers->of[UNWIND_PC];
	memory->sp = registers->of[UNWIND_SP];
	switch (code->kind) {
	case CODE_TABLE:
		return leave_by_table(registers, &code->fde, memory);
	case CODE_CHAIN:
		return leave_by_chain(registers, memory);
	case CODE_SIGRETURN:
		return leave_signal(registers, code->context_offset, memory);
	case CODE_GO:
		return go_frame_leave(registers, memory);
	case CODE_STUB:
		return leave_stub(registers, memory);
	case CODE_DETOUR:
		return leave_detour(registers, memory);
	default:
		return false;
	}
}

bool frame_step(struct registers *registers, struct stack_memory *memory)
{
	struct frame_code code;

	frame_code_find(registers->of[UNWIND_PC], registers->is_stopped, &code);
	return frame_leave(registers, &code, memory);
}
