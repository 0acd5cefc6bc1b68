#include "core/elf/eh_frame.h"

#include "core/elf/cursor.h"

enum { PE_ULEB = 1, PE_U16, PE_U32, PE_U64, PE_SLEB = 9, PE_S16, PE_S32, PE_S64, PE_PCREL = 0x10, PE_DATAREL = 0x30 };

#define HEADER_SIZE 12
#define REMEMBERED_MAX 8

static uint64_t take_pointer(struct cursor *cursor, uint8_t encoding)
{
	uintptr_t base = (encoding & 0x70) == PE_PCREL ? (uintptr_t)cursor->at : 0;

	switch (encoding & 0x0f) {
	case PE_ULEB:
	case PE_SLEB:
		return base + take_leb(cursor, encoding & 8);
	case PE_U16:
		return base + take_fixed(cursor, 2);
	case PE_S16:
		return base + sign_extend(take_fixed(cursor, 2), 16);
	case PE_U32:
		return base + take_fixed(cursor, 4);
	case PE_S32:
		return base + sign_extend(take_fixed(cursor, 4), 32);
	default:
		return base + take_fixed(cursor, 8);
	}
}

size_t eh_frame_count(struct bytes memory, uintptr_t header)
{
	struct cursor cursor = cursor_at(memory, header);
	const uint8_t *encodings = take(&cursor, 8);
	uint64_t count = take_fixed(&cursor, 4);

	/* Every linker writes this form, and unwinders search no other. */
	if (encodings[0] != 1 || (encodings[1] & 7) != PE_U32 || encodings[2] != PE_U32 ||
	    encodings[3] != (PE_DATAREL | PE_S32))
		return 0;
	take(&cursor, count * 8);
	return cursor.failed ? 0 : count;
}

static uintptr_t table_word(uintptr_t header, size_t index)
{
	int32_t offset;

	memcpy(&offset, (const void *)(header + HEADER_SIZE + index * sizeof offset), sizeof offset);
	return header + offset;
}

uintptr_t eh_frame_start(uintptr_t header, size_t index)
{
	return table_word(header, 2 * index);
}

uintptr_t eh_frame_entry(uintptr_t header, size_t index)
{
	return table_word(header, 2 * index + 1);
}

size_t eh_frame_search(uintptr_t header, size_t count, uintptr_t address)
{
	size_t first = 0;

	for (; count > 1; count -= count / 2)
		first += eh_frame_start(header, first + count / 2) <= address ? count / 2 : 0;
	return first;
}

/* A cursor over one CIE's or FDE's contents. */
static struct cursor open_entry(struct bytes memory, uintptr_t address)
{
	struct cursor cursor = cursor_at(memory, address);
	uint64_t length = take_fixed(&cursor, 4);
	const uint8_t *start = cursor.at;

	take(&cursor, length);
	return (struct cursor){start, cursor.at, cursor.failed};
}

static struct bytes rest_of(struct cursor cursor)
{
	return (struct bytes){cursor.at, cursor.end - cursor.at};
}

static bool parse_cie(struct cursor cie, struct fde *fde, uint8_t *encoding, bool *augmented)
{
	uint64_t id = take_fixed(&cie, 4), version = take_fixed(&cie, 1);
	const uint8_t *letters = cie.at;
	struct cursor extra;

	while (*take(&cie, 1))
		;
	if (id || cie.failed)
		return false;
	fde->code_alignment = take_leb(&cie, false);
	fde->data_alignment = (int64_t)take_leb(&cie, true);
	fde->return_column = version == 1 ? take_fixed(&cie, 1) : take_leb(&cie, false);
	*augmented = *letters == 'z';
	extra = cie;
	if (*augmented) {
		take_leb(&extra, false);
		take(&cie, take_leb(&cie, false));
	}
	for (; *augmented && *letters; letters++) {
		if (*letters == 'R')
			*encoding = *take(&extra, 1);
		else if (*letters == 'P')
			take_pointer(&extra, *take(&extra, 1));
		else if (*letters == 'L')
			take(&extra, 1);
		else if (*letters == 'S')
			fde->signal_frame = true;
		else if (*letters == 'B')
			fde->second_key = true;
	}
	fde->cie_program = rest_of(cie);
	return !cie.failed && !extra.failed;
}

bool fde_parse(struct bytes memory, uintptr_t address, struct fde *fde)
{
	struct cursor entry = open_entry(memory, address);
	uintptr_t cie = (uintptr_t)entry.at;
	uint8_t encoding = 0;
	bool augmented;

	*fde = (struct fde){.next = (uintptr_t)entry.end};
	cie -= take_fixed(&entry, 4);
	if (!parse_cie(open_entry(memory, cie), fde, &encoding, &augmented))
		return false;
	fde->start = take_pointer(&entry, encoding);
	fde->size = take_pointer(&entry, encoding & 0x0f);
	if (augmented)
		take(&entry, take_leb(&entry, false));
	fde->program = rest_of(entry);
	return !entry.failed;
}

bool eh_frame_next(struct bytes section, uintptr_t *at, struct fde *fde)
{
	for (;;) {
		struct cursor entry = open_entry(section, *at);
		bool is_fde = take_fixed(&entry, 4);

		if (entry.failed)
			return false;
		if (is_fde && fde_parse(section, *at, fde))
			return true;
		*at = (uintptr_t)entry.end;
	}
}

struct register_history {
	struct register_rules now, first, remembered[REMEMBERED_MAX];
};

struct machine {
	const struct fde *fde;
	struct cursor program;
	struct frame_rules now, remembered[REMEMBERED_MAX];
	size_t depth;
	struct register_history *registers; /* or NULL, for those who need only the rest */
};

/* DWARF's call frame instructions. The last three have an operand in their low six bits. */
enum {
	CFA_SET_LOC = 0x01,
	CFA_ADVANCE_LOC1,
	CFA_ADVANCE_LOC2,
	CFA_ADVANCE_LOC4,
	CFA_OFFSET_EXTENDED,
	CFA_RESTORE_EXTENDED,
	CFA_UNDEFINED,
	CFA_SAME_VALUE,
	CFA_REGISTER,
	CFA_REMEMBER_STATE,
	CFA_RESTORE_STATE,
	CFA_DEF_CFA,
	CFA_DEF_CFA_REGISTER,
	CFA_DEF_CFA_OFFSET,
	CFA_DEF_CFA_EXPRESSION,
	CFA_EXPRESSION,
	CFA_OFFSET_EXTENDED_SF,
	CFA_DEF_CFA_SF,
	CFA_DEF_CFA_OFFSET_SF,
	CFA_VAL_OFFSET,
	CFA_VAL_OFFSET_SF,
	CFA_VAL_EXPRESSION,
	CFA_NEGATE_RA_STATE = 0x2d,
	CFA_ARGS_SIZE,
	CFA_ADVANCE_LOC = 0x40,
	CFA_OFFSET = 0x80,
	CFA_RESTORE = 0xc0,
};

#define CFA_OPERAND_MASK 0x3f
#define CFA_OFFSET_MASK 0x3fffffff /* keeps a damaged table's offsets from overflowing */

/* The high columns share bits, but never a general register's. */
static uint64_t column_bit(uint64_t column)
{
	return UINT64_C(1) << (column < 64 ? column : 32 + column % 32);
}

static uint64_t take_unsigned(struct machine *machine)
{
	return take_leb(&machine->program, false);
}

/* An offset in units of the data alignment. */
static uint64_t take_factored(struct machine *machine, bool is_signed)
{
	return take_leb(&machine->program, is_signed) * machine->fde->data_alignment;
}

/* Returns where it lies, for fde_expression(). */
static uint64_t skip_expression(struct machine *machine)
{
	uint64_t place = (uintptr_t)machine->program.at - (uintptr_t)machine->fde->program.data;

	take(&machine->program, take_unsigned(machine));
	return place;
}

static void set_rule(struct machine *machine, uint64_t column, enum rule_kind kind, uint64_t operand)
{
	int index = machine->registers ? unwind_index(column) : -1;
	struct register_rule rule = {kind, (int32_t)sign_extend(operand, RULE_OPERAND_BITS)};

	if (kind == RULE_SAME || kind == RULE_UNDEFINED)
		machine->now.saved &= ~column_bit(column);
	else
		machine->now.saved |= column_bit(column);
	if (index >= 0)
		machine->registers->now.of[index] =
			rule.operand == (int64_t)operand ? rule : (struct register_rule){RULE_UNDEFINED};
}

static void restore_rule(struct machine *machine, uint64_t column)
{
	int index = machine->registers ? unwind_index(column) : -1;

	set_rule(machine, column, RULE_SAME, 0);
	if (index >= 0)
		machine->registers->now.of[index] = machine->registers->first.of[index];
}

/* The instructions that start with a register's column. */
static void run_register_rule(struct machine *machine, uint8_t op)
{
	uint64_t column = take_unsigned(machine);

	switch (op) {
	case CFA_OFFSET_EXTENDED:
	case CFA_OFFSET_EXTENDED_SF:
		set_rule(machine, column, RULE_AT_OFFSET, take_factored(machine, op == CFA_OFFSET_EXTENDED_SF));
		break;
	case CFA_VAL_OFFSET:
	case CFA_VAL_OFFSET_SF:
		set_rule(machine, column, RULE_IS_OFFSET, take_factored(machine, op == CFA_VAL_OFFSET_SF));
		break;
	case CFA_REGISTER:
		set_rule(machine, column, RULE_IN_REGISTER, take_unsigned(machine));
		break;
	case CFA_EXPRESSION:
	case CFA_VAL_EXPRESSION:
		set_rule(machine, column, op == CFA_EXPRESSION ? RULE_AT_EXPRESSION : RULE_IS_EXPRESSION,
			 skip_expression(machine));
		break;
	case CFA_RESTORE_EXTENDED:
		restore_rule(machine, column);
		break;
	default:
		machine->now.outermost |= op == CFA_UNDEFINED && column == machine->fde->return_column;
		set_rule(machine, column, op == CFA_UNDEFINED ? RULE_UNDEFINED : RULE_SAME, 0);
	}
}

static void remember_state(struct machine *machine)
{
	size_t place = machine->depth++ % REMEMBERED_MAX;

	machine->remembered[place] = machine->now;
	if (machine->registers)
		machine->registers->remembered[place] = machine->registers->now;
}

static void restore_state(struct machine *machine)
{
	size_t place = --machine->depth % REMEMBERED_MAX;

	machine->now = machine->remembered[place];
	if (machine->registers)
		machine->registers->now = machine->registers->remembered[place];
}

static void run_cfa_rule(struct machine *machine, uint8_t op)
{
	struct cfa_row *cfa = &machine->now.cfa;

	if (op == CFA_DEF_CFA || op == CFA_DEF_CFA_SF || op == CFA_DEF_CFA_REGISTER)
		cfa->reg = (uint16_t)take_unsigned(machine);
	if (op == CFA_DEF_CFA || op == CFA_DEF_CFA_OFFSET)
		cfa->cfa_offset = (int32_t)(take_unsigned(machine) & CFA_OFFSET_MASK);
	if (op == CFA_DEF_CFA_SF || op == CFA_DEF_CFA_OFFSET_SF)
		cfa->cfa_offset = (int32_t)(take_factored(machine, true) & CFA_OFFSET_MASK);
	if (op == CFA_DEF_CFA_EXPRESSION) {
		machine->now.cfa_expression = (int32_t)skip_expression(machine);
		cfa->reg = -1;
	}
}

/* Returns how far the instruction advances, in units of the code alignment. */
static uint64_t run_instruction(struct machine *machine)
{
	uint8_t op = *take(&machine->program, 1), operand = op & CFA_OPERAND_MASK;

	switch (op > CFA_OPERAND_MASK ? op - operand : op) {
	case CFA_ADVANCE_LOC:
		return operand;
	case CFA_ADVANCE_LOC1:
	case CFA_ADVANCE_LOC2:
	case CFA_ADVANCE_LOC4:
		return take_fixed(&machine->program, 1U << (op - CFA_ADVANCE_LOC1));
	case CFA_SET_LOC:
		/* No assembler writes it, so the table ends here. */
		take(&machine->program, UINT64_MAX);
		break;
	case CFA_OFFSET:
		set_rule(machine, operand, RULE_AT_OFFSET, take_factored(machine, false));
		break;
	case CFA_RESTORE:
		restore_rule(machine, operand);
		break;
	case CFA_OFFSET_EXTENDED ... CFA_REGISTER:
	case CFA_EXPRESSION ... CFA_OFFSET_EXTENDED_SF:
	case CFA_VAL_OFFSET ... CFA_VAL_EXPRESSION:
		run_register_rule(machine, op);
		break;
	case CFA_DEF_CFA ... CFA_DEF_CFA_EXPRESSION:
	case CFA_DEF_CFA_SF ... CFA_DEF_CFA_OFFSET_SF:
		run_cfa_rule(machine, op);
		break;
	case CFA_REMEMBER_STATE:
		remember_state(machine);
		break;
	case CFA_RESTORE_STATE:
		if (machine->depth)
			restore_state(machine);
		break;
	case CFA_NEGATE_RA_STATE:
		machine->now.return_signed = !machine->now.return_signed;
		break;
	case CFA_ARGS_SIZE:
		take_unsigned(machine);
		break;
	default:
		break;
	}
	return 0;
}

/* Runs up to the next advance and returns it, or 0 at the end. */
static uint64_t run_row(struct machine *machine)
{
	uint64_t advance = 0;

	while (!advance && machine->program.at < machine->program.end)
		advance = run_instruction(machine);
	return advance * machine->fde->code_alignment;
}

static void start(struct machine *machine, const struct fde *fde, struct register_history *registers)
{
	machine->fde = fde;
	machine->registers = registers;
	machine->program = cursor_over(fde->cie_program);
	machine->now = (struct frame_rules){.cfa.reg = -1};
	machine->depth = 0;
	run_row(machine);
	if (registers)
		registers->first = registers->now;
	machine->program = cursor_over(fde->program);
}

static void run_to(struct machine *machine, uintptr_t address)
{
	uint64_t advance;

	for (uintptr_t at = machine->fde->start; (advance = run_row(machine)) && advance <= address - at;)
		at += advance;
}

struct frame_rules fde_rules_at(const struct fde *fde, uintptr_t address)
{
	struct machine machine;

	start(&machine, fde, NULL);
	run_to(&machine, address);
	return machine.now;
}

struct frame_rules fde_registers_at(const struct fde *fde, uintptr_t address, struct register_rules *registers)
{
	struct register_history history;
	struct machine machine;

	history.now = history.first = (struct register_rules){0};
	start(&machine, fde, &history);
	run_to(&machine, address);
	*registers = history.now;
	return machine.now;
}

struct bytes fde_expression(const struct fde *fde, int32_t place)
{
	struct cursor cursor =
		cursor_at(place < 0 ? fde->cie_program : fde->program, (uintptr_t)fde->program.data + place);
	uint64_t size = take_leb(&cursor, false);
	const uint8_t *start = take(&cursor, size);

	return (struct bytes){start, cursor.failed ? 0 : size};
}

bool fde_is_called_at(const struct fde *fde, uintptr_t address)
{
	struct machine machine;
	struct frame_rules first;

	start(&machine, fde, NULL);
	first = machine.now;
	run_to(&machine, address);
	/* An assembler moves a function's opening rules into a CIE, so that need not describe a call either. */
	return !machine.now.outermost && !fde->signal_frame && machine.now.saved == first.saved &&
	       machine.now.cfa.reg == first.cfa.reg && machine.now.cfa.cfa_offset == ARCH_CALL_PUSHES;
}

bool fde_rows(const struct fde *fde, uintptr_t from, struct vec *rows)
{
	struct machine machine;
	uint64_t advance = 1;

	start(&machine, fde, NULL);
	for (uintptr_t at = fde->start; advance; at += advance) {
		advance = run_row(&machine);
		machine.now.cfa.offset = at > from ? at - from : 0;
		if ((!advance || at + advance > from) && !vec_append(rows, &machine.now.cfa, sizeof machine.now.cfa))
			return false;
	}
	return true;
}
