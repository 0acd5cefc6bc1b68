#include "decode.h"

#include "base/util.h"

/* What an instruction does with its fields. */
enum role {
	KNOWN = 1 << 0, /* it touches nothing that the other roles do not say */
	SETS_T = 1 << 1,
	READS_S = 1 << 2,
	READS_A = 1 << 3,
	BASE_A = 1 << 4, /* reads RA, unless that is 0 */
	SETS_A = 1 << 5,
	READS_B = 1 << 6,
	CARRIES = 1 << 7,
	STORES = 1 << 8,

	UNARY = KNOWN | SETS_T | READS_A,
	BINARY = UNARY | READS_B,
	LOGIC = KNOWN | SETS_A | READS_S,
	LOGIC_B = LOGIC | READS_B,
	LOAD_D = KNOWN | SETS_T | BASE_A,
	STORE_D = KNOWN | STORES | READS_S | BASE_A,
	LOAD_X = LOAD_D | READS_B,
	STORE_X = STORE_D | READS_B,
	UPDATES = SETS_A,
};

/* clang-format off */
static const uint16_t primary_roles[64] = {
	[7] = UNARY,						/* mulli */
	[8] = UNARY | CARRIES, [12 ... 13] = UNARY | CARRIES,	/* subfic, addic */
	[10 ... 11] = KNOWN | READS_A,				/* cmpli, cmpi */
	[14 ... 15] = LOAD_D,					/* addi, addis */
	[20] = LOGIC | READS_A, [21] = LOGIC, [23] = LOGIC_B,	/* rlwimi, rlwinm, rlwnm */
	[24 ... 29] = LOGIC,					/* ori to andis. */
	[32] = LOAD_D, [34] = LOAD_D, [40] = LOAD_D, [42] = LOAD_D,	/* lwz, lbz, lhz, lha */
	[33] = LOAD_D | UPDATES, [35] = LOAD_D | UPDATES, [41] = LOAD_D | UPDATES, [43] = LOAD_D | UPDATES,
	[36] = STORE_D, [38] = STORE_D, [44] = STORE_D,		/* stw, stb, sth */
	[37] = STORE_D | UPDATES, [39] = STORE_D | UPDATES, [45] = STORE_D | UPDATES,
};

static const uint16_t x_roles[1024] = {
	/* add, subf, and the multiplications, divisions and remainders, none with OE; neg */
	[266] = BINARY, [40] = BINARY, [233] = BINARY, [235] = BINARY, [73] = BINARY, [9] = BINARY, [75] = BINARY,
	[11] = BINARY, [489] = BINARY, [457] = BINARY, [491] = BINARY, [459] = BINARY, [425] = BINARY, [393] = BINARY,
	[427] = BINARY, [395] = BINARY, [777] = BINARY, [265] = BINARY, [779] = BINARY, [267] = BINARY, [104] = UNARY,
	/* addc, subfc, adde, subfe; addze, addme, subfze, subfme */
	[10] = BINARY | CARRIES, [8] = BINARY | CARRIES, [138] = BINARY | CARRIES, [136] = BINARY | CARRIES,
	[202] = UNARY | CARRIES, [234] = UNARY | CARRIES, [200] = UNARY | CARRIES, [232] = UNARY | CARRIES,
	/* and, andc, or, orc, xor, nand, nor, eqv; slw, srw, sld, srd; cmpb, bpermd, pdepd, pextd, cfuged */
	[28] = LOGIC_B, [60] = LOGIC_B, [444] = LOGIC_B, [412] = LOGIC_B, [316] = LOGIC_B, [476] = LOGIC_B,
	[124] = LOGIC_B, [284] = LOGIC_B, [24] = LOGIC_B, [536] = LOGIC_B, [27] = LOGIC_B, [539] = LOGIC_B,
	[508] = LOGIC_B, [252] = LOGIC_B, [156] = LOGIC_B, [188] = LOGIC_B, [220] = LOGIC_B,
	/* sraw, srad, srawi, sradi */
	[792] = LOGIC_B | CARRIES, [794] = LOGIC_B | CARRIES, [824] = LOGIC | CARRIES, [826 ... 827] = LOGIC | CARRIES,
	/* exts*, cntlz*, cnttz*, popcnt*, prty*, extswsli, br* */
	[954] = LOGIC, [922] = LOGIC, [986] = LOGIC, [26] = LOGIC, [58] = LOGIC, [538] = LOGIC, [570] = LOGIC,
	[122] = LOGIC, [378] = LOGIC, [506] = LOGIC, [154] = LOGIC, [186] = LOGIC, [890 ... 891] = LOGIC,
	[187] = LOGIC, [155] = LOGIC, [219] = LOGIC,
	/* cmp, cmpl; setb, setbc*, setnbc*, mfcr; mtcrf */
	[0] = KNOWN | READS_A | READS_B, [32] = KNOWN | READS_A | READS_B,
	[128] = KNOWN | SETS_T, [384] = KNOWN | SETS_T, [416] = KNOWN | SETS_T, [448] = KNOWN | SETS_T,
	[480] = KNOWN | SETS_T, [X_MFCR] = KNOWN | SETS_T, [X_MTCRF] = KNOWN | READS_S,
	/* indexed loads: plain, byte-reversed, with a reservation, with update */
	[87] = LOAD_X, [279] = LOAD_X, [343] = LOAD_X, [23] = LOAD_X, [341] = LOAD_X, [21] = LOAD_X,
	[790] = LOAD_X, [534] = LOAD_X, [532] = LOAD_X, [52] = LOAD_X, [116] = LOAD_X, [20] = LOAD_X, [84] = LOAD_X,
	[119] = LOAD_X | UPDATES, [311] = LOAD_X | UPDATES, [375] = LOAD_X | UPDATES, [55] = LOAD_X | UPDATES,
	[373] = LOAD_X | UPDATES, [53] = LOAD_X | UPDATES,
	/* the same for stores */
	[215] = STORE_X, [407] = STORE_X, [151] = STORE_X, [149] = STORE_X, [918] = STORE_X, [662] = STORE_X,
	[660] = STORE_X, [694] = STORE_X, [726] = STORE_X, [150] = STORE_X, [214] = STORE_X,
	[247] = STORE_X | UPDATES, [439] = STORE_X | UPDATES, [183] = STORE_X | UPDATES, [181] = STORE_X | UPDATES,
	/* sync, eieio, hashst, hashchk; dcbt, dcbtst */
	[598] = KNOWN, [854] = KNOWN, [722] = KNOWN, [754] = KNOWN,
	[278] = KNOWN | BASE_A | READS_B, [246] = KNOWN | BASE_A | READS_B,
	/* moves from and to vector-scalar registers */
	[51] = SETS_A, [115] = SETS_A, [307] = SETS_A,
	[179] = READS_A, [211] = READS_A, [243] = READS_A, [403] = READS_A, [435] = BASE_A | READS_B,
};
/* clang-format on */

static unsigned x_roles_of(const struct insn *insn)
{
	unsigned extended = insn->word >> 1 & 0x3ff, roles = extended == X_MFSPR ? SETS_T : READS_S;

	if (extended % 32 == 15) /* isel */
		return LOAD_X;
	/* A register or'ed into itself is a hint. */
	if (extended == X_OR && !(insn->word & 1) && insn_rt(insn) == insn_ra(insn) && insn_rt(insn) == insn_rb(insn))
		return KNOWN;
	/* subfe of a register from itself only spreads the carry. */
	if (extended == 136 && insn_ra(insn) == insn_rb(insn))
		return KNOWN | SETS_T | CARRIES;
	if (extended != X_MFSPR && extended != X_MTSPR)
		return x_roles[extended];
	if (insn_spr(insn) == SPR_LR || insn_spr(insn) == SPR_CTR || insn_spr(insn) == SPR_TIME_BASE)
		return roles | KNOWN;
	return insn_spr(insn) == SPR_XER ? roles | KNOWN | CARRIES : roles;
}

static unsigned xl_roles_of(const struct insn *insn)
{
	unsigned extended = insn->word >> 1 & 0x3ff;

	if (insn_is_addpcis(insn))
		return KNOWN | SETS_T;
	/* mcrf, the logic of CR bits, and isync */
	return extended == 0 || extended % 32 == 1 || extended == 150 || insn_branches(insn) ? KNOWN : 0;
}

static unsigned prefixed_roles_of(const struct insn *insn)
{
	enum { EIGHT_BYTE = 0x040, MODIFIED = 0x060, PLWA = 41, PLD = 57, PSTD = 61 };
	unsigned kind = insn->prefix >> 20 & 0xff8, opcode = insn->word >> 26;

	if (kind == MODIFIED)
		return opcode == OP_ADDI || opcode >= 32 ? primary_roles[opcode] : 0;
	if (kind == EIGHT_BYTE)
		return opcode == PLWA || opcode == PLD ? LOAD_D : opcode == PSTD ? STORE_D : 0;
	return 0;
}

static unsigned roles_of(const struct insn *insn)
{
	static const uint16_t loads[4] = {LOAD_D, LOAD_D | UPDATES, LOAD_D}, stores[4] = {STORE_D, STORE_D | UPDATES};
	unsigned rotation = insn->word >> 2 & 7;

	switch (insn_opcode(insn)) {
	case OP_PREFIX:
		return prefixed_roles_of(insn);
	case 4: /* maddhd, maddhdu and maddld, among the vector instructions */
		return (insn->word & 0x3c) == 48 && (insn->word & 3) != 2 ? BINARY : 0;
	case OP_B:
	case OP_BC:
		return KNOWN;
	case OP_XL:
		return xl_roles_of(insn);
	case OP_ORI:
		return insn_rt(insn) == insn_ra(insn) && !(uint16_t)insn->word ? KNOWN : LOGIC;
	case OP_ROTATE:
		return rotation < 3 ? LOGIC : rotation == 3 ? LOGIC | READS_A : rotation == 4 ? LOGIC_B : 0;
	case OP_X:
		return x_roles_of(insn);
	case OP_LD:
		return loads[insn->word & 3];
	case OP_STD:
		return stores[insn->word & 3];
	default:
		return primary_roles[insn_opcode(insn)];
	}
}

static enum flow flow_of(const struct insn *insn)
{
	if (insn_opcode(insn) == OP_B || insn_opcode(insn) == OP_BC)
		return FLOW_DIRECT;
	if (insn_is(insn, OP_XL, XL_BCLR) || insn_is(insn, OP_XL, XL_BCCTR) || insn_is(insn, OP_XL, XL_BCTAR))
		return FLOW_INDIRECT;
	return insn_opcode(insn) == 0 || (!insn->prefix && insn->word == WORD_TRAP) ? FLOW_STOP : FLOW_NEXT;
}

uint32_t word_at(struct code_view code, size_t offset)
{
	uint32_t word = 0;

	if (offset < code.size && code.size - offset >= sizeof word)
		memcpy(&word, code.bytes + offset, sizeof word);
	return word;
}

bool decode(struct code_view code, size_t offset, struct insn *insn)
{
	unsigned roles;

	*insn = (struct insn){.address = code.address + offset, .word = word_at(code, offset), .length = 4};
	if (insn->word >> 26 == OP_PREFIX) {
		insn->prefix = insn->word;
		insn->word = word_at(code, offset + 4);
		insn->length = 8;
	}
	if (insn->address % 4 || offset > code.size || code.size - offset < insn->length)
		return false;
	insn->flow = flow_of(insn);
	roles = roles_of(insn);
	insn->touch = !(roles & KNOWN) ? TOUCH_MORE : roles & CARRIES ? TOUCH_XER : TOUCH_NOTHING;
	insn->stores = roles & STORES;
	insn->writes = (roles & SETS_T ? GPR(insn_rt(insn)) : 0) | (roles & SETS_A ? GPR(insn_ra(insn)) : 0);
	insn->reads = (roles & READS_S ? GPR(insn_rt(insn)) : 0) | (roles & READS_B ? GPR(insn_rb(insn)) : 0);
	if (roles & READS_A || (roles & BASE_A && insn_ra(insn)))
		insn->reads |= GPR(insn_ra(insn));
	if (insn_opcode(insn) == 4 && roles)
		insn->reads |= GPR(insn->word >> 6 & 31);
	return true;
}

uintptr_t insn_target(const struct insn *insn)
{
	uint32_t word = insn->word;

	if (insn->prefix)
		return insn->address + sign_extend((uint64_t)insn->prefix << 16 | (uint16_t)word, 34);
	if (insn_is_addpcis(insn))
		return insn_end(insn) + sign_extend((word & 0xffc1) | insn_ra(insn) << 1, 16) * 65536;
	return (word & 2 ? 0 : insn->address) + sign_extend(word & ~3U, insn_opcode(insn) == OP_B ? 26 : 16);
}

enum spr insn_spr(const struct insn *insn)
{
	if (insn->flow == FLOW_INDIRECT)
		return insn_is(insn, OP_XL, XL_BCLR) ? SPR_LR : insn_is(insn, OP_XL, XL_BCCTR) ? SPR_CTR : SPR_TAR;
	return insn_rb(insn) << 5 | insn_ra(insn);
}

static bool is_one_of(const struct insn *insn, const uint16_t extended[5])
{
	for (size_t i = 0; i < 5; i++)
		if (insn_is(insn, OP_X, extended[i]))
			return true;
	return false;
}

bool insn_reserves(const struct insn *insn)
{
	return is_one_of(insn, (const uint16_t[]){52, 116, 20, X_LDARX, 276});
}

bool insn_needs_reservation(const struct insn *insn)
{
	return is_one_of(insn, (const uint16_t[]){694, 726, 150, X_STDCX, 182});
}

bool arch_is_breakpoint(const uint8_t *code)
{
	uint32_t word;

	memcpy(&word, code, sizeof word);
	return word == WORD_TRAP || word == WORD_DEBUGGER_TRAP;
}
