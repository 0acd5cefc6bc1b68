/* Opens Capstone when it is first needed, and compares what it and a back end's own tables say. */
#include "arch/common/disassembler.h"

#include <stdio.h>
#include <stdlib.h>

#include "arch/common/disassembler_parts.h"
#include "base/util.h"

#define MEMORY_NEEDED 65536

/* Each back end adds the other two. */
LEAVE_OUT(ARM);
LEAVE_OUT(BPF);
LEAVE_OUT(EVM);
LEAVE_OUT(M680X);
LEAVE_OUT(M68K);
LEAVE_OUT(MOS65XX);
LEAVE_OUT(Mips);
LEAVE_OUT(RISCV);
LEAVE_OUT(SH);
LEAVE_OUT(Sparc);
LEAVE_OUT(SystemZ);
LEAVE_OUT(TMS320C64x);
LEAVE_OUT(TRICORE);
LEAVE_OUT(WASM);
LEAVE_OUT(XCore);

static csh capstone;
static cs_insn *capstone_insn;

#ifdef STATIC_CAPSTONE
/* Enough for its handle, its index of instructions, and the one that we read into. */
static _Alignas(16) char memory[MEMORY_NEEDED];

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
	void *volatile block = malloc(MEMORY_NEEDED);
	bool enough = block;

	free(block);
	return enough;
}
#endif

static const cs_insn *read_first(struct code_view code)
{
	uint64_t address = code.address;

	return cs_disasm_iter(capstone, &code.bytes, &code.size, &address, capstone_insn) ? capstone_insn : NULL;
}

/* Capstone 4 crashes when its own first allocations fail, and makes the last of them on first use. */
bool disassembler_ready(void)
{
	static bool is_open;

	if (is_open)
		return true;
	if (!ensure_memory())
		return false;
	if (!capstone && cs_open(capstone_target.arch, capstone_target.mode, &capstone) != CS_ERR_OK)
		return false;
	cs_option(capstone, CS_OPT_DETAIL, CS_OPT_ON);
	if (!capstone_insn)
		capstone_insn = cs_malloc(capstone);
	is_open = capstone_insn && read_first((struct code_view){capstone_target.nop, sizeof capstone_target.nop});
	return is_open;
}

const cs_insn *disassemble(const uint8_t *bytes, size_t size, uintptr_t address)
{
	return disassembler_ready() ? read_first((struct code_view){bytes, size, address}) : NULL;
}

const cs_insn *disassemble_for_text(struct code_view code)
{
	const cs_insn *insn;

	if (!disassembler_ready())
		return NULL;
	cs_option(capstone, CS_OPT_SYNTAX, capstone_target.text_syntax);
	insn = read_first(code);
	cs_option(capstone, CS_OPT_SYNTAX, CS_OPT_SYNTAX_DEFAULT);
	return insn;
}

const char *compare_readings(struct reading ours, struct reading capstones)
{
	if (ours.length != capstones.length)
		return "Capstone and libprobe disagree about the instruction's length";
	if (ours.use != capstones.use)
		return "Capstone and libprobe disagree about whether the instruction branches or refers to the pc";
	if (ours.target != capstones.target)
		return "Capstone and libprobe disagree about the address that the instruction refers to";
	return NULL;
}

size_t format_bytes(const uint8_t *bytes, size_t count, char *text, size_t size)
{
	size_t used = 0;

	for (size_t i = 0; i < count && used < size; i++)
		used += snprintf(text + used, size - used, "%s0x%02x", i ? ", " : ".byte ", bytes[i]);
	return count;
}
