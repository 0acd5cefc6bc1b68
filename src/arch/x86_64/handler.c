/* Says which path each instruction of a handler needs, and where it may lead. Any doubt means the full one. */
#include "arch/common/walk.h"
#include "disassembler.h"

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

static bool is_plain(const struct insn *insn, unsigned id)
{
	/* cmovcc and setcc */
	if (insn->map == 1 && !insn->vex && (insn->opcode >> 4 == 4 || insn->opcode >> 4 == 9))
		return true;
	for (size_t i = 0; i < COUNT_OF(plain); i++)
		if (plain[i] == id)
			return true;
	return false;
}

static int register_need(unsigned reg)
{
#define EVERY_WIDTH(x) X86_REG_R##x, X86_REG_E##x, X86_REG_##x
#define NUMBERED(n) X86_REG_R##n, X86_REG_R##n##D, X86_REG_R##n##W, X86_REG_R##n##B
	static const uint16_t bare[] = {
		EVERY_WIDTH(AX), EVERY_WIDTH(BX), EVERY_WIDTH(CX), EVERY_WIDTH(DX), EVERY_WIDTH(SI), EVERY_WIDTH(BP),
		X86_REG_AL,	 X86_REG_BL,	  X86_REG_CL,	   X86_REG_DL,	    X86_REG_SIL,     X86_REG_BPL,
		X86_REG_AH,	 X86_REG_BH,	  X86_REG_CH,	   X86_REG_DH,	    X86_REG_RSP,     X86_REG_RIP,
		NUMBERED(12),	 NUMBERED(13),	  NUMBERED(14),	   NUMBERED(15),    X86_REG_RIZ,     X86_REG_INVALID,
	};
	static const uint16_t light[] = {EVERY_WIDTH(DI), X86_REG_DIL,	NUMBERED(8),
					 NUMBERED(9),	  NUMBERED(10), NUMBERED(11)};

	for (size_t i = 0; i < COUNT_OF(bare); i++)
		if (bare[i] == reg)
			return PATH_BARE;
	for (size_t i = 0; i < COUNT_OF(light); i++)
		if (light[i] == reg)
			return PATH_LIGHT;
	return PATH_FULL;
}

static int instruction_need(const struct insn *insn)
{
	const cs_insn *decoded;
	int need = PATH_BARE;

	if (insn->flow == FLOW_CALL || insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH ||
	    insn->flow == FLOW_RETURN || insn_is_endbr(insn))
		return PATH_BARE;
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
	return insn->map == 0 && ((insn->opcode & 0xf8) == 0x50 || (insn->opcode & 0xfd) == 0x68 ||
				  (insn->opcode == 0xff && insn_extension(insn) == 6));
}

/* How many bytes the function has on the stack after this instruction, as far as that is plain to see. */
static int64_t depth_after(int64_t depth, const struct insn *insn)
{
	uint8_t modrm = insn->modrm_at ? insn->bytes[insn->modrm_at] : 0, opcode = insn->map ? 0 : insn->opcode;
	bool on_rsp = (modrm & 0xc7) == (0xc0 | RSP) && !(insn->rex & 1);

	if (depth == DEPTH_UNKNOWN)
		return depth;
	if (pushes(insn))
		return depth + 8;
	if ((opcode & 0xf8) == 0x58 || opcode == 0x8f)
		return depth - 8;
	if (on_rsp && (opcode & 0xfd) == 0x81 && (insn_extension(insn) == 0 || insn_extension(insn) == 5))
		return insn_extension(insn) ? depth + insn_immediate(insn) : depth - insn_immediate(insn);
	if (on_rsp || opcode == 0xc9 || ((opcode & 0xf9) == 0x89 && insn_extension(insn) == RSP && !(insn->rex & 4)))
		return DEPTH_UNKNOWN;
	return depth;
}

/* A return just after this is an indirect jump in disguise, as in a retpoline. */
static bool writes_top_of_stack(const struct insn *insn)
{
	struct memory_operand memory;

	return pushes(insn) ||
	       (insn_memory(insn, &memory) && memory.base == RSP && !memory.displacement && insn->opcode != 0x83);
}

struct point {
	uintptr_t address;
	int64_t depth;
};

static int walk_run(struct walk *walk, const void *start)
{
	struct point at = *(const struct point *)start;
	int need = PATH_BARE;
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
