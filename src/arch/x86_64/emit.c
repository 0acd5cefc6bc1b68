#include "emit.h"

#define EMIT(code, ...) emit_bytes(code, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))
#define REX_B 0x41
#define REX_W 0x48
#define NOTRACK 0x3e

static void emit_32(struct code *code, uint32_t value)
{
	emit_bytes(code, &value, sizeof value);
}

/* A 32-bit distance to `target` from the end of the instruction, which has `trailing` more bytes. */
static void emit_rel32(struct code *code, uintptr_t target, size_t trailing)
{
	int64_t away = (int64_t)(target - (code_here(code) + 4 + trailing));

	if (!fits_signed(away, 32))
		code_fail(code, "what it refers to is more than 2 GB from its detour");
	emit_32(code, away);
}

/* ModRM and what follows it. With RIP, `offset` counts from the end of the instruction. */
static void emit_operand(struct code *code, unsigned reg, enum gpr base, int32_t offset)
{
	unsigned mode = base == RIP || (!offset && base != RBP) ? 0 : offset == (int8_t)offset ? 1 : 2;

	EMIT(code, mode << 6 | reg << 3 | (base == RIP ? RBP : base));
	if (base == RSP)
		EMIT(code, 0x24);
	if (mode == 1)
		EMIT(code, offset);
	else if (mode == 2 || base == RIP)
		emit_32(code, offset);
}

size_t emit_forward(struct code *code, uint8_t opcode)
{
	EMIT(code, opcode, 0);
	return code->size;
}

void emit_label(struct code *code, size_t branch)
{
	if (code->size - branch > INT8_MAX)
		code_fail(code, "its detour would be too large");
	code->bytes[branch - 1] = code->size - branch;
	code_follow(code, branch - 1);
}

void emit_jmp(struct code *code, uintptr_t target)
{
	EMIT(code, 0xe9);
	emit_rel32(code, target, 0);
}

void emit_jmp_anywhere(struct code *code, uintptr_t target)
{
	if (distance(code_here(code), target) < ARCH_REACH) {
		emit_jmp(code, target);
	} else {
		emit_jmp_untracked(code, RIP, 0);
		emit_literal(code, target);
	}
}

void emit_jcc(struct code *code, unsigned condition, uintptr_t target)
{
	EMIT(code, 0x0f, 0x80 | condition);
	emit_rel32(code, target, 0);
}

void emit_xbegin(struct code *code, uintptr_t target)
{
	EMIT(code, 0xc7, 0xf8);
	emit_rel32(code, target, 0);
}

void emit_jmp_memory(struct code *code, enum gpr base, int32_t offset)
{
	EMIT(code, 0xff);
	emit_operand(code, 4, base, offset);
}

void emit_jmp_untracked(struct code *code, enum gpr base, int32_t offset)
{
	EMIT(code, NOTRACK, 0xff);
	emit_operand(code, 4, base, offset);
}

void emit_call_untracked(struct code *code, enum gpr base, int32_t offset)
{
	EMIT(code, NOTRACK, 0xff);
	emit_operand(code, 2, base, offset);
}

void emit_push_memory(struct code *code, enum gpr base, int32_t offset)
{
	EMIT(code, 0xff);
	emit_operand(code, 6, base, offset);
	code_moved_sp(code, -8);
}

void emit_push(struct code *code, enum gpr reg)
{
	EMIT(code, 0x50 | reg);
	code_moved_sp(code, -8);
	if (reg == RAX || reg == RCX)
		code_saved(code, reg == RCX, 0);
}

void emit_pop(struct code *code, enum gpr reg)
{
	if (reg >= R8)
		EMIT(code, REX_B, 0x58 | (reg - R8));
	else
		EMIT(code, 0x58 | reg);
	code_moved_sp(code, 8);
}

void emit_move_sp(struct code *code, int32_t by)
{
	EMIT(code, REX_W, 0x8d);
	emit_operand(code, RSP, RSP, by);
	code_moved_sp(code, by);
}

void emit_add(struct code *code, enum gpr reg, int8_t value)
{
	EMIT(code, REX_W, 0x83, 0xc0 | reg, value);
	code_moved_sp(code, reg == RSP ? value : 0);
}

void emit_subtract(struct code *code, enum gpr reg, int8_t value)
{
	EMIT(code, REX_W, 0x83, 0xe8 | reg, value);
	code_moved_sp(code, reg == RSP ? -value : 0);
}

void emit_move(struct code *code, enum gpr to, enum gpr from)
{
	EMIT(code, REX_W, 0x89, 0xc0 | from << 3 | to);
}

void emit_movabs(struct code *code, enum gpr reg, uint64_t value)
{
	EMIT(code, REX_W, 0xb8 | reg);
	emit_bytes(code, &value, sizeof value);
}

void emit_address(struct code *code, enum gpr reg, uintptr_t address)
{
	if (distance(code_here(code), address) < ARCH_REACH) {
		EMIT(code, REX_W, 0x8d, reg << 3 | RBP);
		emit_rel32(code, address, 0);
	} else {
		emit_movabs(code, reg, address);
	}
}

void emit_load(struct code *code, enum gpr reg, enum gpr base, int32_t offset)
{
	EMIT(code, REX_W, 0x8b);
	emit_operand(code, reg, base, offset);
}

void emit_load_tls(struct code *code, enum gpr reg, int32_t offset)
{
	EMIT(code, 0x64, REX_W, 0x8b, reg << 3 | RSP, 0x25);
	emit_32(code, offset);
}

void emit_store_constant(struct code *code, enum gpr base, int32_t offset, uint64_t value)
{
	for (int half = 0; half < 2; half++) {
		EMIT(code, 0xc7);
		emit_operand(code, 0, base, offset + 4 * half);
		emit_32(code, value >> 32 * half);
	}
}

void emit_compare_zero(struct code *code, enum gpr base, int32_t offset)
{
	EMIT(code, REX_W, 0x83);
	emit_operand(code, 7, base, offset);
	EMIT(code, 0);
}

void emit_test(struct code *code, enum gpr reg)
{
	EMIT(code, REX_W, 0x85, 0xc0 | reg << 3 | reg);
}

void emit_increment(struct code *code, enum gpr base, int32_t offset)
{
	EMIT(code, REX_W, 0xff);
	emit_operand(code, 0, base, offset);
}

/* lahf; seto %al */
void emit_flags_to_ax(struct code *code)
{
	EMIT(code, 0x9f, 0x0f, 0x90, 0xc0);
}

/* add $127,%al overflows when al is 1; sahf */
void emit_flags_from_ax(struct code *code)
{
	EMIT(code, 0x04, 0x7f, 0x9e);
}

void emit_endbr(struct code *code)
{
	EMIT(code, 0xf3, 0x0f, 0x1e, 0xfa);
}

void emit_nops(struct code *code, size_t size)
{
	/* nopw 0(%rax,%rax), with as many prefixes as every processor takes at full speed */
	static const uint8_t longest[] = {0x66, 0x66, 0x66, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0};

	for (size_t length; size; size -= length) {
		length = MIN(size, size < 8 ? 4 : sizeof longest);
		if (length < 8)
			emit_bytes(code, (const uint8_t[]){0x66, 0x66, 0x66, 0x90} + 4 - length, length);
		else
			emit_bytes(code, longest + sizeof longest - length, length);
	}
}

void emit_copy(struct code *code, const struct insn *insn)
{
	size_t operand_end = insn->length - insn->immediate_size;
	struct memory_operand memory;

	if (insn_memory(insn, &memory) && memory.base == RIP) {
		emit_bytes(code, insn->bytes, operand_end - 4);
		emit_rel32(code, insn_end(insn) + memory.displacement, insn->immediate_size);
		emit_bytes(code, insn->bytes + operand_end, insn->immediate_size);
	} else {
		emit_bytes(code, insn->bytes, insn->length);
	}
}

void emit_copy_based(struct code *code, const struct insn *insn, enum gpr base, uintptr_t address)
{
	struct memory_operand memory;
	int64_t offset;

	if (!insn_memory(insn, &memory) || memory.base != RIP) {
		emit_bytes(code, insn->bytes, insn->length);
		return;
	}
	offset = (int64_t)(insn_end(insn) + memory.displacement - address);
	/* With rip as the base, the prefix's bit for a high register is ignored. */
	if (base == NO_REGISTER || insn->rex & 1 || !fits_signed(offset, 32))
		code_fail(code, "its pc-relative operand cannot be given another base");
	emit_bytes(code, insn->bytes, insn->modrm_at);
	EMIT(code, 2 << 6 | insn_extension(insn) << 3 | base);
	emit_32(code, offset);
	emit_bytes(code, insn->bytes + insn->length - insn->immediate_size, insn->immediate_size);
}

void emit_push_target(struct code *code, const struct insn *insn, int32_t lowered)
{
	const uint8_t *modrm = insn->bytes + insn->modrm_at;
	struct memory_operand memory = {.base = NO_REGISTER};

	/* Of the prefixes, fs, gs and the address size matter to the operand; notrack and bnd belong to the branch. */
	for (size_t i = 0; i < insn->opcode_at; i++)
		if (insn->bytes[i] == 0x64 || insn->bytes[i] == 0x65 || insn->bytes[i] == 0x67)
			EMIT(code, insn->bytes[i]);
	if (insn->rex)
		EMIT(code, insn->rex);
	insn_memory(insn, &memory);
	if (memory.base == RSP) {
		EMIT(code, 0xff, 2 << 6 | 6 << 3 | RSP, modrm[1]);
		emit_32(code, memory.displacement + lowered);
	} else {
		EMIT(code, 0xff, (modrm[0] & 0xc7) | 6 << 3);
		if (memory.base == RIP)
			emit_rel32(code, insn_end(insn) + memory.displacement, 0);
		else
			emit_bytes(code, modrm + 1, insn->length - insn->modrm_at - 1);
	}
	code_moved_sp(code, -8);
}
