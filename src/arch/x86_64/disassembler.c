#include "disassembler.h"

#include "base/util.h"

/*
 * With Capstone linked statically, these keep its other architectures out. They have 75,000 relocations, which would
 * cost every probed process 2 ms and 1.7 MB.
 */
#define LEFT_OUT(name)                                        \
	cs_err name##_global_init(void), name##_option(void); \
	cs_err name##_global_init(void)                       \
	{                                                     \
		return CS_ERR_ARCH;                           \
	}                                                     \
	cs_err name##_option(void)                            \
	{                                                     \
		return CS_ERR_ARCH;                           \
	}

/* clang-format off */
LEFT_OUT(AArch64) LEFT_OUT(ARM) LEFT_OUT(BPF) LEFT_OUT(EVM) LEFT_OUT(M680X) LEFT_OUT(M68K) LEFT_OUT(MOS65XX)
LEFT_OUT(Mips) LEFT_OUT(PPC) LEFT_OUT(RISCV) LEFT_OUT(SH) LEFT_OUT(Sparc) LEFT_OUT(SystemZ) LEFT_OUT(TMS320C64x)
LEFT_OUT(TRICORE) LEFT_OUT(WASM) LEFT_OUT(XCore)

static csh capstone;
/* clang-format on */
static cs_insn *capstone_insn;

bool disassembler_open(void)
{
	/* Capstone 4 crashes when its own first allocations fail, and makes the last of them on first use. */
	static const uint8_t nop[] = {0x90};
	void *room = malloc(1 << 16);

	if (!room)
		return false;
	free(room);
	if (!capstone && cs_open(CS_ARCH_X86, CS_MODE_64, &capstone) != CS_ERR_OK)
		return false;
	cs_option(capstone, CS_OPT_DETAIL, CS_OPT_ON);
	capstone_insn = capstone_insn ? capstone_insn : cs_malloc(capstone);
	return capstone_insn && disassemble(nop, sizeof nop, 0);
}

const cs_insn *disassemble(const uint8_t *bytes, size_t size, uintptr_t address)
{
	uint64_t at = address;

	return cs_disasm_iter(capstone, &bytes, &size, &at, capstone_insn) ? capstone_insn : NULL;
}

bool disassembler_agrees(const struct insn *insn)
{
	/* Most functions start with the same few instructions. These are whole ones, with their length. */
	static uint64_t agreed[256];
	uint64_t key = insn->length, *place;
	const cs_insn *second;

	for (size_t i = 0; i < MIN(insn->length, sizeof key - 1); i++)
		key |= (uint64_t)insn->bytes[i] << 8 * (i + 1);
	place = &agreed[hash_word(key) % COUNT_OF(agreed)];
	if (*place == key)
		return true;
	second = disassemble(insn->bytes, insn->length, insn->address);
	/* It knows neither AVX-512 mask instructions nor all that came after them, whose layout is regular. */
	if (second ? second->size != insn->length : insn->length > 1 && !insn->vex && insn->map == 0)
		return false;
	if (insn->length < sizeof key)
		*place = key;
	return true;
}
