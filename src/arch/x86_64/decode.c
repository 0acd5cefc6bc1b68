#include "decode.h"

#include "base/util.h"
#include "opcodes.h"

/*
 * What follows each opcode, 16 opcodes a string:
 *   .  nothing       b  imm8           w  imm16          z  imm16 or 32    v  imm16, 32 or 64    e  imm16 and imm8
 *   m  ModRM         B  ModRM, imm8    Z  ModRM and z    d  rel32          o  an address         g  ModRM, imm if /0
 *   p  is a prefix   r  is REX         V  is VEX or EVEX 1 2 3  escapes to that map              x  is invalid
 *   q  ModRM, and two imm8 with the prefix of extrq or insertq                               R  is REX2
 */
/* clang-format off */
static const char forms[2][257] = {
	"mmmmbzxxmmmmbzx1" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
	"rrrrrrrrrrrrrrrr" "................" "xxVmppppzZbB...." "bbbbbbbbbbbbbbbb"
	"BZxBmmmmmmmmmmmm" "..........x....." "oooo....bz......" "bbbbbbbbvvvvvvvv"
	"BBw.VVBZe.w..bx." "mmmmxRx.mmmmmmmm" "bbbbbbbbddxb...." "p.pp..gg......mm",

	"mmmmx.....x.xm.B" "mmmmmmmmmmmmmmmm" "mmmmxxxxmmmmmmmm" "......x.2x3xxxxx"
	"mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.qmxxmmmm"
	"dddddddddddddddd" "mmmmmmmmmmmmmmmm" "...mBmmm...mBmmm" "mmmmmmmmmmBmmmmm"
	"mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm",
};
/* clang-format on */

/* For each form: MODRM, and twice the usual size of its immediate. */
#define MODRM 1
static const uint8_t operands[128] = {
	['m'] = MODRM, ['g'] = MODRM, ['q'] = MODRM, ['B'] = MODRM | 2, ['Z'] = MODRM | 8, ['b'] = 2,
	['w'] = 4,     ['e'] = 6,     ['d'] = 8,     ['z'] = 8,		['v'] = 8};

/* APX's map holds general instructions, which keep the immediates that they have in the one-byte map. */
static char form_in_apx_map(uint8_t opcode)
{
	enum { SHLD_IMM8 = 0x24, SHRD_IMM8 = 0x2c };
	char form = forms[0][opcode];

	if (opcode == SHLD_IMM8 || opcode == SHRD_IMM8)
		return 'B';
	return form == 'B' || form == 'Z' || form == 'g' ? form : 'm';
}

static char form_of(const struct insn *insn)
{
	char form;

	if (insn->map == MAP_APX)
		return form_in_apx_map(insn->opcode);
	if (insn->map > 1)
		return insn->map == MAP_0F3A ? 'B' : insn->map == MAP_MSR ? 'Z' : 'm';
	form = forms[insn->map][insn->opcode];
	return insn->vex && form != 'B' && insn->opcode != 0x77 ? 'm' : form;
}

/* Whole modules are swept, so the common path here and below has as few branches to mispredict as can be. */
static inline unsigned operand_size(uint8_t modrm, uint8_t next)
{
	unsigned mode = modrm >> 6, has_sib = ((modrm & 7) == RSP) & (mode != 3);
	unsigned absolute = (mode == 0) & (((modrm & 7) == RBP) | (has_sib & ((next & 7) == RBP)));

	return 1 + has_sib + (mode == 1) + 4 * ((mode == 2) | absolute);
}

static inline unsigned modrm_size(const uint8_t *modrm)
{
	return operand_size(modrm[0], modrm[((modrm[0] & 7) == RSP) & (modrm[0] >> 6 != 3)]);
}

static enum flow flow_of(const struct insn *insn)
{
	static const uint8_t group5[8] = {[2] = FLOW_CALL_INDIRECT, FLOW_FAR, FLOW_JUMP_INDIRECT, FLOW_FAR};
	static const uint8_t plain[256] = {
		[0x70 ... 0x7f] = FLOW_BRANCH,
		[0xc2 ... 0xc3] = FLOW_RETURN,
		[0xca ... 0xcb] = FLOW_FAR,
		[0xcc] = FLOW_STOP,
		[0xcf] = FLOW_FAR,
		[0xe0 ... 0xe3] = FLOW_LOOP,
		[0xe8] = FLOW_CALL,
		[0xe9] = FLOW_JUMP,
		[0xeb] = FLOW_JUMP,
		[0xf4] = FLOW_STOP,
	};

	if (insn->vex || insn->map > 1)
		return FLOW_NEXT;
	if (insn->map == 1)
		return insn->opcode >> 4 == 8 ? FLOW_BRANCH : insn->opcode == 0x0b ? FLOW_STOP : FLOW_NEXT;
	if (insn->rex2 && insn->opcode == OP_JMPABS)
		return FLOW_FAR;
	if (insn->opcode == 0xff)
		return group5[insn_extension(insn)];
	if (insn->opcode == 0xc7 && insn->bytes[insn->modrm_at] == 0xf8)
		return FLOW_XBEGIN;
	return plain[insn->opcode];
}

/* `bytes` has room for the longest run that this reads, so only the result needs a bounds check. */
static bool decode_padded(const uint8_t *bytes, struct insn *insn)
{
	unsigned at, word = 4, address_size = 8, has_modrm;
	char form;

	/* Half of all instructions have a REX prefix, and few have any other. */
	at = bytes[0] >> 4 == 4;
	insn->rex = bytes[0] & -at;
	for (; (form = forms[0][bytes[at]]) == 'p' || form == 'r'; at++) {
		if (at == INSN_MAX)
			return false;
		insn->rex = form == 'r' ? bytes[at] : 0;
		word = bytes[at] == 0x66 ? 2 : word;
		address_size = bytes[at] == 0x67 ? 4 : address_size;
	}
	if (form == 'V') {
		insn->vex = true;
		insn->map = bytes[at] == 0xc5 ? 1 : bytes[at + 1] & 7;
		insn->rex = bytes[at] == 0xc5 ? 0 : (uint8_t)~bytes[at + 1] >> 5;
		insn->high_base = bytes[at] == PREFIX_EVEX && bytes[at + 1] & EVEX_APX_BASE;
		if (insn->map == MAP_APX && (bytes[at + 2] & EVEX_SIZE_BITS) == EVEX_SIZE_16)
			word = 2;
		at += bytes[at] == 0xc5 ? 2 : bytes[at] == 0xc4 ? 3 : 4;
	} else if (form == 'R') {
		insn->rex2 = true;
		insn->map = bytes[at + 1] >> 7;
		insn->rex = 0x40 | (bytes[at + 1] & 15);
		insn->high_base = bytes[at + 1] & REX2_APX_BASE;
		at += 2;
		if (strchr("prVR123", forms[insn->map][bytes[at]]))
			return false;
	} else if (form == '1') {
		form = forms[1][bytes[++at]];
		insn->map = form == '2' || form == '3' ? form - '0' : 1;
		at += insn->map > 1;
	}
	insn->opcode_at = at;
	insn->opcode = bytes[at++];
	form = form_of(insn);
	has_modrm = operands[(uint8_t)form] & MODRM;
	insn->modrm_at = at & -has_modrm;
	at += modrm_size(bytes + at) & -has_modrm;
	insn->immediate_size = operands[(uint8_t)form] >> 1;
	if (form == 'x' || form == 'o' || form == 'g' || form == 'q' || word == 2 || (form == 'v' && insn->rex & 8)) {
		word = insn->rex & 8 ? 4 : word;
		if (form == 'x')
			return false;
		if (form == 'z' || form == 'Z' || form == 'v')
			insn->immediate_size = form == 'v' && insn->rex & 8 ? 8 : word;
		else if (form == 'o')
			insn->immediate_size = address_size;
		else if (form == 'g')
			insn->immediate_size = bytes[insn->modrm_at] & 0x30 ? 0 : insn->opcode & 1 ? word : 1;
		else if (form == 'q')
			insn->immediate_size =
				memchr(bytes, 0x66, insn->opcode_at) || memchr(bytes, 0xf2, insn->opcode_at) ? 2 : 0;
	}
	insn->length = at + insn->immediate_size;
	/* 8f with an extension is AMD's XOP prefix. */
	return insn->length <= INSN_MAX && !(insn->map == 0 && insn->opcode == 0x8f && bytes[insn->modrm_at] & 0x38);
}

bool decode(struct code_view code, size_t offset, struct insn *insn)
{
	uint8_t padded[32];
	const uint8_t *bytes;

	if (offset >= code.size)
		return false;
	bytes = code.bytes + offset;
	*insn = (struct insn){.bytes = bytes, .address = code.address + offset};
	if (code.size - offset < sizeof padded)
		bytes = memcpy(memset(padded, 0, sizeof padded), bytes, code.size - offset);
	if (!decode_padded(bytes, insn) || insn->length > code.size - offset)
		return false;
	insn->flow = flow_of(insn);
	return true;
}

size_t skip_plain(struct code_view code, size_t offset)
{
	enum { PLAIN = 16, WIDENS = 32, OP_POP_OR_XOP = 0x8f, JUMP_MASK = 0x38ff, JUMP = 0x20ff };
	static const uint8_t kinds[128] = {
		['.'] = PLAIN,	   ['m'] = PLAIN | MODRM, ['B'] = PLAIN | MODRM | 2, ['Z'] = PLAIN | MODRM | 8,
		['b'] = PLAIN | 2, ['d'] = PLAIN | 8,	  ['z'] = PLAIN | 8,	     ['v'] = PLAIN | WIDENS | 8};

	while (offset + INSN_MAX < code.size) {
		unsigned has_rex, is_wide, escapes, kind;
		uint64_t bytes;

		__builtin_memcpy(&bytes, code.bytes + offset, sizeof bytes);
		has_rex = (bytes & 0xf0) == 0x40;
		is_wide = (bytes & 0xf8) == 0x48;
		bytes >>= 8 * has_rex;
		if ((bytes & JUMP_MASK) == JUMP || (uint8_t)bytes == OP_POP_OR_XOP)
			break;
		escapes = (uint8_t)bytes == 0x0f;
		bytes >>= 8 * escapes;
		kind = kinds[(uint8_t)forms[escapes][(uint8_t)bytes]];
		if (!kind)
			break;
		offset += has_rex + escapes + 1 + kind % PLAIN / 2 + 4 * (is_wide & kind / WIDENS) +
			  (operand_size(bytes >> 8, bytes >> 16) & -(kind & MODRM));
	}
	return offset;
}

static int64_t signed_at(const uint8_t *bytes, size_t size)
{
	uint64_t value = 0;

	for (size_t i = 0; i < size; i++)
		value |= (uint64_t)bytes[i] << 8 * i;
	return size ? sign_extend(value, 8 * size) : 0;
}

bool insn_memory(const struct insn *insn, struct memory_operand *memory)
{
	const uint8_t *modrm = insn->bytes + insn->modrm_at;
	unsigned mode = modrm[0] >> 6, has_sib = (modrm[0] & 7) == RSP;

	if (!insn->modrm_at || mode == 3)
		return false;
	memory->base = insn->high_base ? APX_REGISTER : (modrm[has_sib] & 7) | (insn->rex & 1) << 3;
	if (mode == 0 && (modrm[has_sib] & 7) == RBP)
		memory->base = has_sib ? NO_REGISTER : RIP;
	memory->indexed = has_sib && ((modrm[1] >> 3 & 7) != RSP || insn->rex & 2);
	memory->displacement = (int32_t)signed_at(modrm + 1 + has_sib, modrm_size(modrm) - 1 - has_sib);
	return true;
}

int64_t insn_immediate(const struct insn *insn)
{
	return signed_at(insn->bytes + insn->length - insn->immediate_size, insn->immediate_size);
}

bool insn_is_nop(const struct insn *insn)
{
	if (insn->map == 0)
		return insn->opcode == 0x90 && !insn->rex && !memchr(insn->bytes, 0xf3, insn->opcode_at);
	return insn->map == 1 && !insn->vex && insn->opcode == 0x1f;
}

bool insn_is_endbr(const struct insn *insn)
{
	return insn->length == 4 && memcmp(insn->bytes, "\xf3\x0f\x1e\xfa", 4) == 0;
}

bool arch_is_breakpoint(const uint8_t *code)
{
	return code[0] == INT3;
}
