#include "disassembler.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"

#define MEMORY_NEEDED 65536

static csh capstone;
static cs_insn *capstone_insn;

#ifdef STATIC_CAPSTONE
/* These keep its other architectures out. Their 75,000 relocations would cost every probed process 2 ms and 1.7 MB. */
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


/* Enough for its handle, its index of instructions, and the one that we read into. */
static _Alignas(16) char memory[MEMORY_NEEDED];
/* clang-format on */

static void *take_zeroed(size_t count, size_t size)
{
	static size_t used;
	size_t start = used;

	used += align_up(count * size, 16);
	return used <= sizeof memory ? memory + start : calloc(count, size);
}

static void *take(size_t size)
{
	return take_zeroed(1, size);
}

static void release(void *block)
{
	if ((uintptr_t)block - (uintptr_t)memory >= sizeof memory)
		free(block);
}

static void *refuse(void *block, size_t size)
{
	(void)block;
	(void)size;
	return NULL;
}

static bool ensure_memory(void)
{
	static const cs_opt_mem functions = {take, take_zeroed, refuse, release, vsnprintf};

	return cs_option(0, CS_OPT_MEM, (size_t)&functions) == CS_ERR_OK;
}
#else
/* The program may use the same Capstone, so its allocator is not ours to set. */
static bool ensure_memory(void)
{
	void *volatile room = malloc(MEMORY_NEEDED);
	bool enough = room;

	free(room);
	return enough;
}
#endif

/* Capstone 4 crashes when its own first allocations fail, and makes the last of them on first use. */
bool disassembler_open(void)
{
	static const uint8_t nop[] = {0x90};

	if (!ensure_memory())
		return false;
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

/* How many bytes settle an instruction's length: all but its displacement and its immediate. */
static size_t shape_size(const struct insn *insn)
{
	uint8_t modrm = insn->bytes[insn->modrm_at];

	return insn->modrm_at ? insn->modrm_at + 1 + (modrm < 0xc0 && (modrm & 7) == RSP) : insn->opcode_at + 1;
}

bool disassembler_agrees(const struct insn *insn)
{
	/* Most functions start with the same few shapes. Each is kept whole, with its length. */
	static uint64_t agreed[256];
	uint64_t key = insn->length, *place;
	size_t size = shape_size(insn);
	uint8_t padded[INSN_MAX] = {0};
	const cs_insn *second;

	/* Capstone 4 leaves out the ModRM byte of ud0 and ud1. */
	if (insn->map == 1 && !insn->vex && (insn->opcode == 0xb9 || insn->opcode == 0xff))
		return true;
	for (size_t i = 0; i < MIN(size, sizeof key - 1); i++)
		key |= (uint64_t)insn->bytes[i] << 8 * (i + 1);
	place = &agreed[hash_word(key) >> 24];
	if (size < sizeof key && *place == key)
		return true;
	/* Spare bytes let it find the instruction longer too. With them it misreads EVEX's rounding. */
	second = disassemble(memcpy(padded, insn->bytes, insn->length), insn->vex ? insn->length : sizeof padded,
			     insn->address);
	/* It knows neither AVX-512 mask instructions nor all that came after them, whose layout is regular. */
	if (second ? second->size != insn->length : insn->length > 1 && !insn->vex && insn->map == 0)
		return false;
	if (size < sizeof key)
		*place = key;
	return true;
}
