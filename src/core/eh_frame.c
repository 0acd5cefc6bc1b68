#include "core/eh_frame.h"

#include "base/util.h"

enum { PE_ULEB = 1, PE_U16, PE_U32, PE_U64, PE_SLEB = 9, PE_S16, PE_S32, PE_S64, PE_PCREL = 0x10, PE_DATAREL = 0x30 };

#define HEADER_SIZE 12
#define REMEMBERED_MAX 8

/* Reading past the end gives zeros and sets `failed`. */
struct cursor {
	const uint8_t *at, *end;
	bool failed;
};

static struct cursor cursor_at(struct bytes memory, uintptr_t address)
{
	size_t offset = address - (uintptr_t)memory.data;

	return (struct cursor){memory.data + MIN(offset, memory.size), memory.data + memory.size, false};
}

static const uint8_t *take(struct cursor *cursor, uint64_t size)
{
	static const uint8_t zeros[8];

	if (size > (size_t)(cursor->end - cursor->at)) {
		cursor->at = cursor->end;
		cursor->failed = true;
		return zeros;
	}
	cursor->at += size;
	return cursor->at - size;
}

static uint64_t take_fixed(struct cursor *cursor, size_t size)
{
	union {
		uint8_t u8;
		uint16_t u16;
		uint32_t u32;
		uint64_t u64;
	} value;

	memcpy(&value, take(cursor, size), size);
	return size == 1 ? value.u8 : size == 2 ? value.u16 : size == 4 ? value.u32 : value.u64;
}

static uint64_t take_leb(struct cursor *cursor, bool is_signed)
{
	uint64_t value = 0;
	unsigned bits = 0;
	uint8_t byte;

	do {
		byte = *take(cursor, 1);
		value |= bits < 64 ? (uint64_t)(byte & 0x7f) << bits : 0;
		bits = MIN(bits + 7, 64);
	} while (byte & 0x80);
	return is_signed ? (uint64_t)sign_extend(value, bits) : value;
}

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

struct machine {
	const struct fde *fde;
	struct cursor program;
	struct frame_rules now, remembered[REMEMBERED_MAX];
	size_t depth;
};

/*
 * The operands of the call frame instructions from 0x00 on: r a register that is saved, R one that is restored, c the
 * CFA's register, o and O its offset (plain and factored), u and s other numbers, e an expression, 1 2 4 an advance.
 */
static const char operands[][3] = {"",	 "?", "1", "2", "4",  "ru", "R",  "R", "R",  "ru", "",	"",
				   "co", "c", "o", "e", "re", "rs", "cO", "O", "ru", "rs", "re"};

enum {
	OFFSET_EXTENDED = 0x05,
	UNDEFINED = 0x07,
	REMEMBER = 0x0a,
	RESTORE_STATE,
	DEF_CFA_EXPRESSION = 0x0f,
	OFFSET_EXTENDED_SF = 0x11,
	NEGATE_RA_STATE = 0x2d,
	ARGS_SIZE,
};

/* The high columns share bits, but never a general register's. */
static uint64_t column_bit(uint64_t column)
{
	return UINT64_C(1) << (column < 64 ? column : 32 + column % 32);
}

static void note_place(struct machine *machine, uint64_t column, bool in_frame, uint64_t factored_offset)
{
	if (column != machine->fde->return_column)
		return;
	machine->now.return_in_frame = in_frame;
	machine->now.return_offset = (int32_t)(factored_offset * machine->fde->data_alignment);
}

static uint64_t run_operands(struct machine *machine, uint8_t op)
{
	struct frame_rules *now = &machine->now;
	uint64_t advance = 0, column = UINT64_MAX;

	for (const char *kind = operands[op]; *kind; kind++) {
		bool fixed = *kind >= '1' && *kind <= '4';
		uint64_t value = fixed ? take_fixed(&machine->program, *kind - '0')
				       : take_leb(&machine->program, *kind == 's' || *kind == 'O');

		if (fixed)
			advance = value;
		else if (*kind == 'r')
			now->saved |= column_bit(value);
		else if (*kind == 'R')
			now->saved &= ~column_bit(value);
		else if (*kind == 'c')
			now->cfa.reg = (int)(value & 0xffff);
		else if (*kind == 'o' || *kind == 'O')
			now->cfa.cfa_offset =
				(int32_t)(value * (*kind == 'o' ? 1 : machine->fde->data_alignment) & 0x3fffffff);
		else if (*kind == 'e' || *kind == '?')
			take(&machine->program, *kind == 'e' ? value : UINT64_MAX);
		column = *kind == 'r' || *kind == 'R' ? value : column;
		note_place(machine, column, op == OFFSET_EXTENDED || op == OFFSET_EXTENDED_SF, value);
		now->outermost |= op == UNDEFINED && value == machine->fde->return_column;
	}
	return advance;
}

/* Runs up to the next advance and returns it, or 0 at the end. */
static uint64_t run_row(struct machine *machine)
{
	uint64_t advance = 0;

	while (!advance && machine->program.at < machine->program.end) {
		uint8_t op = *take(&machine->program, 1);

		if (op >> 6 == 1) {
			advance = op & 63;
		} else if (op >> 6 == 2) {
			note_place(machine, op & 63, true, take_leb(&machine->program, false));
			machine->now.saved |= UINT64_C(1) << (op & 63);
		} else if (op >> 6 == 3) {
			note_place(machine, op & 63, false, 0);
			machine->now.saved &= ~(UINT64_C(1) << (op & 63));
		} else if (op == NEGATE_RA_STATE) {
			machine->now.return_signed = !machine->now.return_signed;
		} else if (op == REMEMBER) {
			machine->remembered[machine->depth++ % REMEMBERED_MAX] = machine->now;
		} else if (op == RESTORE_STATE && machine->depth) {
			machine->now = machine->remembered[--machine->depth % REMEMBERED_MAX];
		} else if (op == ARGS_SIZE) {
			take_leb(&machine->program, false);
		} else if (op < COUNT_OF(operands)) {
			advance = run_operands(machine, op);
			machine->now.cfa.reg = op == DEF_CFA_EXPRESSION ? -1 : machine->now.cfa.reg;
		}
	}
	return advance * machine->fde->code_alignment;
}

static struct cursor cursor_over(struct bytes bytes)
{
	return cursor_at(bytes, (uintptr_t)bytes.data);
}

static void start(struct machine *machine, const struct fde *fde)
{
	machine->fde = fde;
	machine->program = cursor_over(fde->cie_program);
	machine->now = (struct frame_rules){.cfa.reg = -1, .second_key = fde->second_key};
	machine->depth = 0;
	run_row(machine);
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

	start(&machine, fde);
	run_to(&machine, address);
	return machine.now;
}

bool fde_is_called_at(const struct fde *fde, uintptr_t address)
{
	struct machine machine;
	struct frame_rules first;

	start(&machine, fde);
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

	start(&machine, fde);
	for (uintptr_t at = fde->start; advance; at += advance) {
		advance = run_row(&machine);
		machine.now.cfa.offset = at > from ? at - from : 0;
		if ((!advance || at + advance > from) && !vec_append(rows, &machine.now.cfa, sizeof machine.now.cfa))
			return false;
	}
	return true;
}
