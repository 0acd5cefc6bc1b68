#include "emit.h"

bool code_reaches(const struct code *code, uintptr_t target)
{
	return fits_signed((int64_t)(target - code_here(code)), 28);
}

/* Sets these bits in an instruction that has been written. */
static void merge(uint8_t *bytes, uint32_t word)
{
	for (unsigned i = 0; i < INSN_SIZE; i++)
		bytes[i] |= word >> 8 * i;
}

void emit_word(struct code *code, uint32_t word)
{
	emit_bytes(code, &word, sizeof word);
}

/* All of these count words from bit 5, and the narrowest field spans a whole detour. */
static size_t emit_forward(struct code *code, uint32_t word)
{
	size_t reference = code->size;

	emit_word(code, word);
	return reference;
}

size_t emit_cbz(struct code *code, enum gpr reg)
{
	return emit_forward(code, 0xb4000000 | reg);
}

size_t emit_cbnz(struct code *code, enum gpr reg)
{
	return emit_forward(code, 0xb5000000 | reg);
}

size_t emit_adr(struct code *code, enum gpr reg)
{
	return emit_forward(code, 0x10000000 | reg);
}

size_t emit_load_literal(struct code *code, enum gpr reg)
{
	return emit_forward(code, 0x58000000 | reg);
}

size_t emit_same_condition(struct code *code, const struct insn *branch)
{
	return emit_forward(code, branch->word & ~(((UINT32_C(1) << branch->offset_bits) - 1) << 5));
}

void emit_label(struct code *code, size_t reference)
{
	if (!code->error)
		merge(code->bytes + reference, (code->size - reference) / INSN_SIZE << 5);
	code_follow(code, reference);
}

void emit_b(struct code *code, uintptr_t target)
{
	if (!code_reaches(code, target))
		code_fail(code, "its detour is out of branch range");
	emit_word(code, 0x14000000 | ((target - code_here(code)) / INSN_SIZE & 0x3ffffff));
}

void emit_br(struct code *code, enum gpr reg)
{
	emit_word(code, 0xd61f0000 | reg << 5);
}

void emit_blr(struct code *code, enum gpr reg)
{
	emit_word(code, 0xd63f0000 | reg << 5);
}

void emit_ret(struct code *code, enum gpr reg)
{
	emit_word(code, 0xd65f0000 | reg << 5);
}

void emit_without_link(struct code *code, const struct insn *call)
{
	emit_word(code, call->word & ~(UINT32_C(1) << 21));
}

void emit_mov(struct code *code, enum gpr to, enum gpr from)
{
	emit_word(code, 0xaa0003e0 | from << 16 | to);
}

void emit_constant(struct code *code, enum gpr reg, uint64_t value)
{
	emit_word(code, 0xd2800000 | (value & 0xffff) << 5 | reg);
	for (unsigned part = 1; part < 4; part++)
		if (value >> 16 * part & 0xffff)
			emit_word(code, 0xf2800000 | part << 21 | (value >> 16 * part & 0xffff) << 5 | reg);
}

static int64_t pages_to(const struct code *code, uintptr_t target)
{
	return (int64_t)(align_down(target, 4096) - align_down(code_here(code), 4096)) / 4096;
}

static void emit_adrp(struct code *code, enum gpr reg, uintptr_t target)
{
	uint64_t pages = pages_to(code, target);

	emit_word(code, 0x90000000 | (pages & 3) << 29 | (pages >> 2 & 0x7ffff) << 5 | reg);
}

void emit_address(struct code *code, enum gpr reg, uintptr_t target)
{
	if (!fits_signed(pages_to(code, target), 21)) {
		emit_constant(code, reg, target);
		return;
	}
	emit_adrp(code, reg, target);
	emit_add(code, reg, target % 4096);
}

/* An add or a sub has 12 bits, which may be shifted by as many. */
static void emit_in_halves(struct code *code, uint32_t opcode, enum gpr reg, uint32_t amount)
{
	if (amount >> 12)
		emit_word(code, opcode | 1 << 22 | amount >> 12 << 10 | reg << 5 | reg);
	if (amount % 4096)
		emit_word(code, opcode | amount % 4096 << 10 | reg << 5 | reg);
}

void emit_add(struct code *code, enum gpr reg, uint32_t amount)
{
	emit_in_halves(code, 0x91000000, reg, amount);
}

void emit_subtract(struct code *code, enum gpr reg, uint32_t amount)
{
	emit_in_halves(code, 0xd1000000, reg, amount);
}

void emit_load(struct code *code, enum gpr reg, enum gpr base, uint32_t offset)
{
	emit_word(code, 0xf9400000 | offset / 8 << 10 | base << 5 | reg);
}

void emit_load_indexed(struct code *code, enum gpr reg, enum gpr base, enum gpr index)
{
	emit_word(code, 0xf8606800 | index << 16 | base << 5 | reg);
}

void emit_store(struct code *code, enum gpr reg, enum gpr base, uint32_t offset)
{
	emit_word(code, 0xf9000000 | offset / 8 << 10 | base << 5 | reg);
}

void emit_store_below(struct code *code, enum gpr reg, enum gpr base, uint32_t distance)
{
	emit_word(code, 0xf8000000 | (-distance & 0x1ff) << 12 | base << 5 | reg);
}

void emit_same_load(struct code *code, const struct insn *literal, enum gpr base)
{
	/* ldr w, ldr x, ldrsw; ldr s, ldr d, ldr q */
	static const uint32_t loads[2][3] = {{0xb9400000, 0xf9400000, 0xb9800000},
					     {0xbd400000, 0xfd400000, 0x3dc00000}};

	emit_word(code, loads[insn_bits(literal, 26, 26)][insn_bits(literal, 31, 30)] | base << 5 | insn_rd(literal));
}

void emit_thread_pointer(struct code *code, enum gpr reg)
{
	emit_word(code, 0xd53bd040 | reg);
}

/* xpaci */
void emit_strip(struct code *code, enum gpr reg)
{
	emit_word(code, 0xdac143e0 | reg);
}

/* orr zd.d, zn.d, zn.d */
void emit_vector_move(struct code *code, const struct insn *movprfx)
{
	emit_word(code, 0x04603000 | insn_rn(movprfx) << 16 | insn_rn(movprfx) << 5 | insn_rd(movprfx));
}

void emit_push(struct code *code, int size)
{
	emit_word(code, 0xa9800000 | (-size / 8 & 0x7f) << 15 | X1 << 10 | SP << 5 | X0);
	code_moved_sp(code, -size);
	code_saved(code, X0, 0);
	code_saved(code, X1, 8);
}

void emit_pop(struct code *code, int size)
{
	emit_word(code, 0xa8c00000 | size / 8 << 15 | X1 << 10 | SP << 5 | X0);
	code_moved_sp(code, size);
}

void emit_stadd(struct code *code, enum gpr amount, enum gpr address)
{
	emit_word(code, 0xf820001f | amount << 16 | address << 5);
}

void emit_increment_exclusive(struct code *code, enum gpr address, enum gpr value, enum gpr status)
{
	emit_word(code, 0xc85f7c00 | address << 5 | value); /* ldxr */
	emit_add(code, value, 1);
	emit_word(code, 0xc8007c00 | status << 16 | address << 5 | value); /* stxr */
	emit_word(code, 0x35000000 | (-3 & 0x7ffff) << 5 | status);	   /* cbnz to the load */
}

void emit_take_exclusive(struct code *code, enum gpr address, enum gpr scratch)
{
	emit_word(code, 0xc85ffc00 | address << 5 | scratch);		 /* ldaxr */
	emit_word(code, 0xb4000000 | (-1 & 0x7ffff) << 5 | scratch);	 /* cbz to the load */
	emit_word(code, 0xc8007c00 | scratch << 16 | address << 5 | ZR); /* stxr */
	emit_word(code, 0x35000000 | (-3 & 0x7ffff) << 5 | scratch);	 /* cbnz to the load */
}
