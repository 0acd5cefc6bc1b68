/* Says which path each instruction of a handler needs, and where it may lead. Any doubt means the full one. */
#include "arch/common/walk.h"
#include "disassembler.h"
#include "opcodes.h"

#define DEPTH_UNKNOWN INT64_MIN

/*
 * Instructions that touch only integer registers, arithmetic flags and memory. Their implicit registers are rax, rcx
 * and rdx. String instructions are not among them, since the fast routines leave the direction flag as it is.
 */
static const uint16_t plain[] = {
	X86_INS_ADC,   X86_INS_ADD,    X86_INS_AND,    X86_INS_ANDN,  X86_INS_BEXTR,  X86_INS_BLSI,   X86_INS_BLSMSK,
	X86_INS_BLSR,  X86_INS_BSF,    X86_INS_BSR,    X86_INS_BSWAP, X86_INS_BT,     X86_INS_BTC,    X86_INS_BTR,
	X86_INS_BTS,   X86_INS_BZHI,   X86_INS_CBW,    X86_INS_CDQ,   X86_INS_CDQE,   X86_INS_CMP,    X86_INS_CMPXCHG,
	X86_INS_CQO,   X86_INS_CWDE,   X86_INS_DEC,    X86_INS_DIV,   X86_INS_IDIV,   X86_INS_IMUL,   X86_INS_INC,
	X86_INS_LEA,   X86_INS_LEAVE,  X86_INS_LFENCE, X86_INS_LZCNT, X86_INS_MFENCE, X86_INS_MOV,    X86_INS_MOVABS,
	X86_INS_MOVBE, X86_INS_MOVSX,  X86_INS_MOVSXD, X86_INS_MOVZX, X86_INS_MUL,    X86_INS_MULX,   X86_INS_NEG,
	X86_INS_NOP,   X86_INS_NOT,    X86_INS_OR,     X86_INS_PAUSE, X86_INS_POP,    X86_INS_POPCNT, X86_INS_PUSH,
	X86_INS_RDTSC, X86_INS_RDTSCP, X86_INS_ROL,    X86_INS_ROR,   X86_INS_RORX,   X86_INS_SAL,    X86_INS_SAR,
	X86_INS_SARX,  X86_INS_SBB,    X86_INS_SFENCE, X86_INS_SHL,   X86_INS_SHLD,   X86_INS_SHLX,   X86_INS_SHR,
	X86_INS_SHRD,  X86_INS_SHRX,   X86_INS_SUB,    X86_INS_TEST,  X86_INS_TZCNT,  X86_INS_XADD,   X86_INS_XCHG,
	X86_INS_XOR,
};

/*
 * SSE instructions that only move, mix or add integers, as compilers use to merge loads and stores. They leave MXCSR
 * alone, and in this encoding the rest of the wider registers too. Their MMX forms are told by their operands.
 */
static const uint16_t plain_sse[] = {
	X86_INS_MOVAPD,	 X86_INS_MOVAPS, X86_INS_MOVD,	    X86_INS_MOVDDUP,	X86_INS_MOVDQA,	   X86_INS_MOVDQU,
	X86_INS_MOVHLPS, X86_INS_MOVHPD, X86_INS_MOVHPS,    X86_INS_MOVLHPS,	X86_INS_MOVLPD,	   X86_INS_MOVLPS,
	X86_INS_MOVQ,	 X86_INS_MOVSD,	 X86_INS_MOVSS,	    X86_INS_MOVUPD,	X86_INS_MOVUPS,	   X86_INS_PADDD,
	X86_INS_PADDQ,	 X86_INS_PAND,	 X86_INS_PANDN,	    X86_INS_PCMPEQB,	X86_INS_PCMPEQD,   X86_INS_PCMPGTD,
	X86_INS_PEXTRD,	 X86_INS_PEXTRQ, X86_INS_PINSRD,    X86_INS_PINSRQ,	X86_INS_POR,	   X86_INS_PSHUFD,
	X86_INS_PSLLD,	 X86_INS_PSLLDQ, X86_INS_PSLLQ,	    X86_INS_PSRLD,	X86_INS_PSRLDQ,	   X86_INS_PSRLQ,
	X86_INS_PSUBD,	 X86_INS_PSUBQ,	 X86_INS_PUNPCKHDQ, X86_INS_PUNPCKHQDQ, X86_INS_PUNPCKLDQ, X86_INS_PUNPCKLQDQ,
	X86_INS_PXOR,	 X86_INS_SHUFPD, X86_INS_SHUFPS,    X86_INS_XORPD,	X86_INS_XORPS,
};

static bool is_among(unsigned id, const uint16_t *ids, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (ids[i] == id)
			return true;
	return false;
}

/* The string instruction movsd has the same id as SSE's, but lies in the one-byte map. */
static bool is_plain(const struct insn *insn, unsigned id)
{
	unsigned family = insn->opcode & ~CONDITION_BITS;

	if (insn->map == MAP_0F && !insn->vex && (family == OP_0F_CMOVCC || family == OP_0F_SETCC))
		return true;
	return is_among(id, plain, COUNT_OF(plain)) ||
	       (insn->map != MAP_ONE_BYTE && !insn->vex && is_among(id, plain_sse, COUNT_OF(plain_sse)));
}

static int register_need(unsigned reg)
{
#define EVERY_WIDTH(x) X86_REG_R##x, X86_REG_E##x, X86_REG_##x
#define NUMBERED(n) X86_REG_R##n, X86_REG_R##n##D, X86_REG_R##n##W, X86_REG_R##n##B
	static const uint16_t minimal[] = {
		EVERY_WIDTH(AX), EVERY_WIDTH(BX), EVERY_WIDTH(CX), EVERY_WIDTH(DX), EVERY_WIDTH(SI), EVERY_WIDTH(BP),
		X86_REG_AL,	 X86_REG_BL,	  X86_REG_CL,	   X86_REG_DL,	    X86_REG_SIL,     X86_REG_BPL,
		X86_REG_AH,	 X86_REG_BH,	  X86_REG_CH,	   X86_REG_DH,	    X86_REG_RSP,     X86_REG_RIP,
		NUMBERED(12),	 NUMBERED(13),	  NUMBERED(14),	   NUMBERED(15),    X86_REG_RIZ,     X86_REG_INVALID,
	};
	static const uint16_t light[] = {EVERY_WIDTH(DI), X86_REG_DIL,	NUMBERED(8),
					 NUMBERED(9),	  NUMBERED(10), NUMBERED(11)};

	if (is_among(reg, minimal, COUNT_OF(minimal)))
		return PATH_MINIMAL;
	if (is_among(reg, light, COUNT_OF(light)))
		return PATH_LIGHT;
	return reg >= X86_REG_XMM0 && reg <= X86_REG_XMM7 ? PATH_WIDE : PATH_FULL;
}

static int instruction_need(const struct insn *insn)
{
	const cs_insn *decoded;
	int need = PATH_MINIMAL;

	if (insn->flow == FLOW_CALL || insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH ||
	    insn->flow == FLOW_RETURN || insn_is_endbr(insn))
		return PATH_MINIMAL;
	if (insn_is_syscall(insn))
		return PATH_LIGHT;
	decoded = disassemble(insn->bytes, insn->length, insn->address);
	if (!decoded || decoded->size != insn->length || !is_plain(insn, decoded->id))
		return PATH_FULL;
	for (size_t i = 0; i < decoded->detail->x86.op_count; i++) {
		const cs_x86_op *operand = &decoded->detail->x86.operands[i];

		if (operand->type == X86_OP_REG)
			need = MAX(need, register_need(operand->reg));
		if (operand->type == X86_OP_MEM)
			need = MAX(need, MAX(register_need(operand->mem.base), register_need(operand->mem.index)));
	}
	return need;
}

static bool pushes(const struct insn *insn)
{
	return insn_is_with_register(insn, OP_PUSH) || insn_is(insn, OP_PUSH_IMM) || insn_is(insn, OP_PUSH_IMM8) ||
	       (insn_is(insn, OP_GROUP5) && insn_extension(insn) == GROUP5_PUSH);
}

static bool rm_is_rsp(const struct insn *insn)
{
	return insn_rm_is_register(insn) && insn_rm(insn) == RSP && !(insn->rex & REX_BIT_B);
}

static bool moves_with_rsp(const struct insn *insn)
{
	bool moves = insn_is(insn, OP_MOV_STORE) || insn_is(insn, OP_MOV_LOAD) || insn_is(insn, OP_LEA);

	return moves && insn_extension(insn) == RSP && !(insn->rex & REX_BIT_R);
}

/* How many bytes the function has on the stack after this instruction, as far as that is plain to see. */
static int64_t depth_after(int64_t depth, const struct insn *insn)
{
	if (depth == DEPTH_UNKNOWN)
		return depth;
	if (pushes(insn))
		return depth + 8;
	if (insn_is_with_register(insn, OP_POP) || insn_is(insn, OP_POP_RM))
		return depth - 8;
	if (rm_is_rsp(insn) && (insn_is(insn, OP_ALU_IMM) || insn_is(insn, OP_ALU_IMM8))) {
		if (insn_extension(insn) == ALU_SUB)
			return depth + insn_immediate(insn);
		if (insn_extension(insn) == ALU_ADD)
			return depth - insn_immediate(insn);
	}
	if (rm_is_rsp(insn) || insn_is(insn, OP_LEAVE) || moves_with_rsp(insn))
		return DEPTH_UNKNOWN;
	return depth;
}

/* A return just after this is an indirect jump in disguise, as in a retpoline. */
static bool writes_top_of_stack(const struct insn *insn)
{
	struct memory_operand memory;

	return pushes(insn) || (insn_memory(insn, &memory) && memory.base == RSP && !memory.displacement &&
				insn->opcode != OP_ALU_IMM8);
}

struct point {
	uintptr_t address;
	int64_t depth;
};

static int walk_run(struct walk *walk, const void *start)
{
	struct point at = *(const struct point *)start;
	int need = PATH_MINIMAL;
	bool forged = false;
	struct insn insn;

	do {
		enum visit visit = walk_visit(walk, at.address);
		uint8_t bytes[16];
		struct code_view code = {bytes, walk->read(at.address, bytes, sizeof bytes), at.address};

		if (visit == VISIT_TOO_MANY || !decode(code, 0, &insn) ||
		    (insn.flow == FLOW_RETURN && (forged || (at.depth && at.depth != DEPTH_UNKNOWN))))
			return PATH_FULL;
		if (visit == VISIT_AGAIN)
			break;
		need = MAX(need, instruction_need(&insn));
		if (insn.flow == FLOW_CALL || insn.flow == FLOW_JUMP || insn.flow == FLOW_BRANCH) {
			struct point target = {insn_target(&insn), insn.flow == FLOW_CALL ? 0 : at.depth};

			if (!target.address || !walk_later(walk, &target))
				return PATH_FULL;
		}
		forged = writes_top_of_stack(&insn);
		at = (struct point){insn_end(&insn), depth_after(at.depth, &insn)};
	} while (need != PATH_FULL && insn_falls_through(&insn));
	return need;
}

int arch_classify_handler(probe_handler *handler, code_reader *read)
{
	return walk_handler(read, walk_run, &(struct point){(uintptr_t)handler, 0}, sizeof(struct point));
}

static bool uses_tiles(const struct insn *insn)
{
	static const uint8_t opcodes[] = {0x48, 0x49, 0x4a, 0x4b, 0x5c, 0x5e, 0x6b, 0x6c};

	return insn->vex && insn->map == MAP_0F38 && memchr(opcodes, insn->opcode, sizeof opcodes);
}

/* An instruction in APX's own map has its other registers where EVEX has vectors, so it counts whichever they are. */
static bool uses_apx_registers(const struct insn *insn)
{
	enum { REX2_HIGH_REGISTERS = 0x70 };

	return insn->high_base || (insn->vex && insn->map == MAP_APX) ||
	       (insn->rex2 && insn->bytes[insn->opcode_at - 1] & REX2_HIGH_REGISTERS);
}

static struct passage seek_unsaved(struct code_view code)
{
	struct insn insn;
	bool is_direct;

	if (!decode(code, 0, &insn))
		return (struct passage){0};
	is_direct = insn.flow == FLOW_CALL || insn.flow == FLOW_JUMP || insn.flow == FLOW_BRANCH;
	return (struct passage){is_direct ? insn_target(&insn) : 0, insn.length, insn_falls_through(&insn),
				uses_tiles(&insn) || uses_apx_registers(&insn)};
}

const char *arch_unsaved_registers(probe_handler *handler, code_reader *read)
{
	return walk_finds(handler, read, seek_unsaved) ? "AMX or APX registers" : NULL;
}
