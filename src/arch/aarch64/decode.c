#include "decode.h"

#include "base/util.h"

#define TPIDR_EL0 0x5e82
#define CNTFRQ_EL0 0x5f00
#define CNTVCT_EL0 0x5f02

static uint32_t zr_or(unsigned reg)
{
	return reg >= ZR ? 0 : BIT_OF(reg);
}

static uint32_t rm_of(const struct insn *insn)
{
	return zr_or(insn_bits(insn, 20, 16));
}

static int64_t signed_bits(const struct insn *insn, unsigned high, unsigned low)
{
	return sign_extend(insn_bits(insn, high, low), high - low + 1);
}

static void decode_address(struct insn *insn)
{
	int64_t offset = signed_bits(insn, 23, 5) * 4 + insn_bits(insn, 30, 29);

	insn->target =
		insn_bits(insn, 31, 31) ? align_down(insn->address, 4096) + offset * 4096 : insn->address + offset;
}

static void decode_immediate(struct insn *insn)
{
	unsigned rd = insn_rd(insn), rn = insn_rn(insn), opcode = insn_bits(insn, 30, 29);

	insn->plain = true;
	insn->reads = zr_or(rn);
	insn->writes = zr_or(rd);
	switch (insn_bits(insn, 25, 23)) {
	case 2: /* add, sub */
		insn->reads = BIT_OF(rn);
		insn->writes = opcode & 1 ? zr_or(rd) : BIT_OF(rd);
		if (rn == SP && insn->writes == BIT_OF(SP))
			insn->sp_change =
				(int32_t)(insn_bits(insn, 21, 10) << 12 * insn_bits(insn, 22, 22)) * (opcode ? -1 : 1);
		break;
	case 3: /* tags, minimum and maximum */
		insn->plain = false;
		break;
	case 4: /* logical */
		insn->writes = opcode == 3 ? zr_or(rd) : BIT_OF(rd);
		break;
	case 5: /* movn, movz, movk */
		insn->reads = opcode == 3 ? zr_or(rd) : 0;
		break;
	case 6: /* bit fields */
		insn->reads |= opcode == 1 ? zr_or(rd) : 0;
		break;
	case 7: /* extr */
		insn->reads |= rm_of(insn);
		insn->plain = opcode == 0;
		break;
	default:
		insn->reads = 0;
		decode_address(insn);
	}
}

static void decode_register(struct insn *insn)
{
	unsigned rd = insn_rd(insn), rn = insn_rn(insn), group = insn_bits(insn, 24, 21);
	unsigned opcode = insn_bits(insn, 15, 10);

	insn->plain = true;
	insn->reads = zr_or(rn) | rm_of(insn);
	insn->writes = zr_or(rd);
	if (!insn_bits(insn, 28, 28)) {
		if ((group & 9) == 9) { /* add and sub, extended */
			insn->reads |= BIT_OF(rn);
			insn->writes = insn_bits(insn, 29, 29) ? zr_or(rd) : BIT_OF(rd);
		}
	} else if (group & 8) { /* three sources */
		insn->reads |= zr_or(insn_bits(insn, 14, 10));
	} else if (group == 2) { /* ccmp, ccmn */
		insn->reads = insn_bits(insn, 11, 11) ? zr_or(rn) : insn->reads;
		insn->writes = 0;
	} else if (group == 6 && insn_bits(insn, 30, 30)) { /* one source; all but the first kind sign pointers */
		insn->plain = !insn_bits(insn, 20, 16);
		insn->reads = insn->plain ? zr_or(rn) : 0;
		insn->writes = insn->plain ? zr_or(rd) : 0;
	} else if (group == 6) { /* divisions, shifts and checksums, but not tags */
		insn->plain = opcode / 2 == 1 || opcode / 4 == 2 || opcode / 8 == 2;
	} else { /* csel and its kin; adc, sbc */
		insn->plain = group == 4 || (group == 0 && opcode == 0);
	}
}

static void transfer(struct insn *insn, bool loads, uint32_t data)
{
	*(loads ? &insn->writes : &insn->reads) |= data;
}

enum indexing { POST_INDEXED = 1, PRE_INDEXED = 3 };

static void set_access(struct insn *insn, struct access access, unsigned indexing)
{
	bool vector = insn_bits(insn, 26, 26);

	access.base = insn_rn(insn);
	access.data[0] = vector ? ZR : insn_rd(insn);
	access.data[1] = vector || access.count == 1 ? ZR : insn_bits(insn, 14, 10);
	transfer(insn, access.loads, zr_or(access.data[0]) | zr_or(access.data[1]));
	if (indexing == POST_INDEXED || indexing == PRE_INDEXED) {
		insn->writes |= BIT_OF(access.base);
		insn->sp_change = access.base == SP ? access.offset : 0;
	}
	access.offset = indexing == POST_INDEXED ? 0 : access.offset;
	insn->access = access;
}

/* Exclusive and ordered accesses, and compare-and-swap. */
static void decode_exclusive(struct insn *insn)
{
	unsigned rs = insn_bits(insn, 20, 16), rt = insn_rd(insn);
	bool ordered = insn_bits(insn, 23, 23), loads = insn_bits(insn, 22, 22), pair = insn_bits(insn, 21, 21);

	if (pair && (ordered || !insn_bits(insn, 31, 31))) {
		insn->writes = zr_or(rs) | (ordered ? 0 : zr_or(rs + 1));
		insn->reads |= insn->writes | zr_or(rt) | (ordered ? 0 : zr_or(rt + 1));
		return;
	}
	transfer(insn, loads, zr_or(rt) | (pair ? zr_or(insn_bits(insn, 14, 10)) : 0));
	insn->writes |= ordered || loads ? 0 : zr_or(rs);
}

static void decode_pair(struct insn *insn)
{
	unsigned opcode = insn_bits(insn, 31, 30);
	bool vector = insn_bits(insn, 26, 26), loads = insn_bits(insn, 22, 22);
	int size = vector ? 4 << opcode : opcode == 2 ? 8 : 4;

	if (opcode == 3 || (opcode == 1 && !vector && !loads))
		insn->plain = false;
	else
		set_access(insn, (struct access){(int32_t)signed_bits(insn, 21, 15) * size, 0, size, 2, .loads = loads},
			   insn_bits(insn, 24, 23));
}

static void decode_single(struct insn *insn)
{
	unsigned scale = insn_bits(insn, 31, 30), opcode = insn_bits(insn, 23, 22), form = insn_bits(insn, 11, 10);
	bool vector = insn_bits(insn, 26, 26), prefetches = !vector && scale == 3 && opcode == 2;
	bool scaled = insn_is(insn, 0x21000000, 0x21000000), immediate = scaled || !insn_bits(insn, 21, 21);
	struct access access = {
		.size = vector && opcode & 2 ? 16 : 1 << scale, 1, .loads = vector ? opcode & 1 : opcode};

	if (immediate) {
		access.offset =
			(int32_t)(scaled ? (int64_t)insn_bits(insn, 21, 10) * access.size : signed_bits(insn, 20, 12));
		if (!prefetches)
			set_access(insn, access, scaled ? 0 : form);
	} else if (form == 2) { /* with an index register */
		insn->reads |= rm_of(insn);
		transfer(insn, access.loads, vector || prefetches ? 0 : zr_or(insn_rd(insn)));
	} else if (form == 0 && !vector &&
		   (insn_bits(insn, 15, 12) <= 8 || insn_bits(insn, 15, 12) == 12)) { /* atomics */
		insn->reads |= rm_of(insn);
		insn->writes = zr_or(insn_rd(insn));
	} else {
		insn->plain = false;
	}
}

static void decode_memory(struct insn *insn)
{
	insn->plain = !insn_bits(insn, 26, 26);
	insn->reads = BIT_OF(insn_rn(insn));
	if (insn_is_literal(insn)) {
		insn->target = insn->address + signed_bits(insn, 23, 5) * INSN_SIZE;
		insn->reads = 0;
		insn->writes = insn->plain && insn_literal_size(insn) ? zr_or(insn_rd(insn)) : 0;
	} else if (insn_is(insn, 0x3f000000, 0x08000000)) {
		decode_exclusive(insn);
	} else if (insn_is(insn, 0x3a000000, 0x28000000)) {
		decode_pair(insn);
	} else if (insn_is(insn, 0x3a000000, 0x38000000) || insn_is(insn, 0x3f200c00, 0x19000000)) {
		decode_single(insn);
	} else {
		insn->plain = false;
	}
}

/* Only the moves between vector and general registers matter. */
static void decode_vector(struct insn *insn)
{
	bool converts = insn_is(insn, 0x5f20fc00, 0x1e200000), copies = insn_is(insn, 0xbfe08c00, 0x0e000c00);
	unsigned opcode = insn_bits(insn, 18, 16);

	if (converts ? opcode == 2 || opcode == 3 || opcode == 7 : copies && !insn_bits(insn, 14, 13))
		insn->reads = zr_or(insn_rn(insn));
	else if (converts || copies)
		insn->writes = zr_or(insn_rd(insn));
}

static void decode_system(struct insn *insn)
{
	unsigned hint = insn_bits(insn, 11, 5), source = insn_bits(insn, 19, 5);

	if (insn_is(insn, 0xfffff01f, HINT(0))) {
		/* Signing x30 and authenticating it leave the same address there. */
		insn->plain = hint <= HINT_YIELD || hint == HINT_CSDB || insn_is_bti(insn) ||
			      (hint >= HINT_PACIASP && hint <= HINT_AUTIBSP && hint % 2);
	} else if (insn_is(insn, 0xfff00000, 0xd5300000)) { /* mrs */
		insn->writes = zr_or(insn_rd(insn));
		insn->plain = source == TPIDR_EL0 || source == CNTFRQ_EL0 || source == CNTVCT_EL0;
	} else { /* barriers are plain */
		insn->reads = zr_or(insn_rd(insn));
		insn->plain = insn_is(insn, 0xfffff01f, 0xd503301f);
	}
}

static void decode_indirect(struct insn *insn)
{
	static const uint8_t flows[] = {FLOW_JUMP_INDIRECT, FLOW_CALL_INDIRECT, FLOW_RETURN, FLOW_UNKNOWN};
	bool has_modifier = insn_is(insn, 0xffdff800, 0xd71f0800);

	if (has_modifier || insn_is(insn, 0xff9ffc1f, 0xd61f0000) || insn_is(insn, 0xffdff81f, 0xd61f081f) ||
	    insn_is(insn, 0xfffffbff, 0xd65f0bff))
		insn->flow = flows[insn_bits(insn, 22, 21)];
	else
		insn->flow = FLOW_UNKNOWN;
	insn->reads = zr_or(insn_branch_register(insn)) | (has_modifier ? BIT_OF(insn_rd(insn)) : 0);
}

static void set_conditional(struct insn *insn, unsigned bits, uint32_t reads)
{
	insn->flow = FLOW_BRANCH;
	insn->offset_bits = bits;
	insn->target = insn->address + signed_bits(insn, 4 + bits, 5) * INSN_SIZE;
	insn->reads = reads;
}

static void decode_branch(struct insn *insn)
{
	if (insn_is(insn, 0x7c000000, 0x14000000)) {
		insn->flow = insn_bits(insn, 31, 31) ? FLOW_CALL : FLOW_JUMP;
		insn->target = insn->address + signed_bits(insn, 25, 0) * INSN_SIZE;
	} else if (insn_is(insn, 0x7c000000, 0x34000000)) { /* cbz, cbnz; tbz, tbnz */
		set_conditional(insn, insn_bits(insn, 25, 25) ? 14 : 19, zr_or(insn_rd(insn)));
	} else if (insn_is(insn, 0xff000000, 0x54000000)) { /* b.cond, bc.cond */
		set_conditional(insn, 19, 0);
	} else if (insn_is(insn, 0x7e000000, 0x74000000)) { /* compare and branch */
		set_conditional(insn, 9, zr_or(insn_rd(insn)) | (insn_bits(insn, 24, 24) ? 0 : rm_of(insn)));
	} else if (insn_is(insn, 0xff000000, 0xd4000000)) {
		insn->flow = insn_is_syscall(insn) ? FLOW_NEXT : FLOW_STOP;
		return;
	} else if (insn_is(insn, 0xff800000, 0xd5000000)) {
		decode_system(insn);
		return;
	} else {
		decode_indirect(insn);
	}
	insn->plain = insn->flow != FLOW_UNKNOWN;
	insn->writes = insn_calls(insn) ? BIT_OF(X30) : 0;
}

bool decode(struct code_view code, size_t offset, struct insn *insn)
{
	const uint8_t *bytes;

	if (offset > code.size || code.size - offset < INSN_SIZE)
		return false;
	bytes = code.bytes + offset;
	*insn = (struct insn){
		.address = code.address + offset,
		.word = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24,
	};
	if (insn_is(insn, 0x1c000000, 0x10000000))
		decode_immediate(insn);
	else if (insn_is(insn, 0x1c000000, 0x14000000))
		decode_branch(insn);
	else if (insn_is(insn, 0x0a000000, 0x08000000))
		decode_memory(insn);
	else if (insn_is(insn, 0x0e000000, 0x0a000000))
		decode_register(insn);
	else if (insn_is(insn, 0x0e000000, 0x0e000000))
		decode_vector(insn);
	else if (insn->word <= 0xffff) /* udf */
		insn->flow = FLOW_STOP;
	return true;
}

size_t insn_literal_size(const struct insn *insn)
{
	static const uint8_t sizes[2][4] = {{4, 8, 4, 0}, {4, 8, 16, 0}};

	return sizes[insn_bits(insn, 26, 26)][insn_bits(insn, 31, 30)];
}

/* Among the pairs, those of small registers are casp. */
bool insn_is_load_exclusive(const struct insn *insn)
{
	return insn_is(insn, 0x3fe00000, 0x08400000) || insn_is(insn, 0xbfe00000, 0x88600000);
}

bool insn_is_store_exclusive(const struct insn *insn)
{
	return insn_is(insn, 0x3fe00000, 0x08000000) || insn_is(insn, 0xbfe00000, 0x88200000);
}
