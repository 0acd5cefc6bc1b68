#include "core/unwind/detour_table.h"

#include "arch/common/dwarf.h"
#include "base/sparse_memory.h"
#include "base/syscalls.h"
#include "base/util.h"
#include "core/hit/return_stubs.h"

#define FIXED_BYTES_MAX 96 /* the header, the CIE, the FDE without its rows, and the end */
#define ROW_BYTES_MAX 32
#define STUB_BUCKETS 256
#define BLOCK_BYTES (16 << 10)

#define WORD 8
#define LEB_BITS 7
#define LEB_MORE 0x80

struct block {
	size_t used;
	uint8_t bytes[BLOCK_BYTES - sizeof(size_t)];
};

/* With no lock. Of two threads that map a block at once, one wastes most of its own. */
static uint8_t *allocate(size_t size)
{
	static struct block *newest;
	struct block *block = LOAD(newest);
	size_t start = block ? __atomic_fetch_add(&block->used, size, __ATOMIC_RELAXED) : sizeof block->bytes;

	if (start + size <= sizeof block->bytes)
		return block->bytes + start;
	block = map_sparse(sizeof *block);
	if (!block)
		return NULL;
	block->used = size;
	STORE(newest, block);
	return block->bytes;
}

/* Byte by byte, since the program's memcpy() may be probed. */
static void put(uint8_t **at, uint64_t value, size_t size)
{
	for (size_t i = 0; i < size; i++)
		*(volatile uint8_t *)(*at)++ = value >> 8 * i;
}

static void put_byte(uint8_t **at, uint8_t value)
{
	put(at, value, 1);
}

static void put_unsigned(uint8_t **at, uint32_t value)
{
	for (; value >> LEB_BITS; value >>= LEB_BITS)
		put_byte(at, value | LEB_MORE);
	put_byte(at, value);
}

static uint8_t *begin_entry(uint8_t **at)
{
	put(at, 0, sizeof(uint32_t));
	return *at;
}

static void end_entry(uint8_t **at, uint8_t *contents)
{
	uint8_t *length = contents - sizeof(uint32_t);

	while ((*at - length) % WORD)
		put_byte(at, DW_CFA_nop);
	put(&length, *at - contents, sizeof(uint32_t));
}

/* It has no search table, whose offsets of 32 bits would have to reach the code. */
static void put_header(uint8_t **at)
{
	uint8_t *eh_frame = *at + 2 * (size_t)WORD;

	put_byte(at, 1); /* the version */
	put_byte(at, DW_EH_PE_absptr);
	put_byte(at, DW_EH_PE_omit);
	put_byte(at, DW_EH_PE_omit);
	put(at, (uintptr_t)eh_frame, WORD);
	put(at, 0, eh_frame - *at);
}

static void put_value_rule(uint8_t **at, unsigned column, size_t expression_size)
{
	put_byte(at, DW_CFA_val_expression);
	put_unsigned(at, column);
	put_unsigned(at, expression_size);
}

static void put_cie(uint8_t **at)
{
	uint8_t *contents = begin_entry(at);

	put(at, 0, sizeof(uint32_t)); /* what marks a CIE */
	put_byte(at, 1);	      /* the version */
	put(at, 'z' | 'R' << 8, 3);   /* it has an encoding for addresses */
	put_unsigned(at, 1);	      /* the factors for code and data */
	put_byte(at, -WORD & (LEB_MORE - 1));
	put_byte(at, ARCH_DWARF_PC);
	put_unsigned(at, 1);
	put_byte(at, DW_EH_PE_absptr);
	put_byte(at, DW_CFA_def_cfa);
	put_unsigned(at, ARCH_DWARF_SP);
	put_unsigned(at, 0);
	if (ARCH_DWARF_TOC) {
		put_value_rule(at, ARCH_DWARF_TOC, 2);
		put(at, DW_OP_breg(ARCH_DWARF_TOC), 2);
	}
	end_entry(at, contents);
}

static void put_row(uint8_t **at, const struct made_code *code, const struct detour_row *row)
{
	static const uint8_t scratch[DETOUR_SCRATCH] = ARCH_DWARF_SCRATCH;

	if (row != code->rows) {
		put_byte(at, DW_CFA_advance_loc2);
		put(at, row->offset - row[-1].offset, sizeof(uint16_t));
	}
	put_byte(at, DW_CFA_def_cfa_offset);
	put_unsigned(at, row->depth);
	put_value_rule(at, ARCH_DWARF_PC, 1 + WORD);
	put_byte(at, DW_OP_const8u);
	put(at, code->origin + row->pc + DETOUR_RETURN_BIAS, WORD);
	for (size_t i = 0; i < DETOUR_SCRATCH; i++) {
		put_byte(at, row->saved[i] ? DW_CFA_offset_extended : DW_CFA_same_value);
		put_unsigned(at, scratch[i]);
		if (row->saved[i])
			put_unsigned(at, row->saved[i] / WORD);
	}
}

static void put_fde(uint8_t **at, const uint8_t *cie, const struct made_code *code)
{
	uint8_t *contents = begin_entry(at);

	put(at, contents - cie, sizeof(uint32_t));
	put(at, code->start, WORD);
	put(at, code->size, WORD);
	put_unsigned(at, 0); /* no augmentation */
	for (size_t i = 0; i < code->row_count; i++)
		put_row(at, code, &code->rows[i]);
	end_entry(at, contents);
}

size_t detour_table_size(const struct made_code *code)
{
	return FIXED_BYTES_MAX + (size_t)code->row_count * ROW_BYTES_MAX;
}

const void *detour_table(struct made_code *code)
{
	const void *known = LOAD(code->table);
	uint8_t *table = known ? NULL : allocate(detour_table_size(code)), *at = table, *cie;

	if (!table)
		return known;
	put_header(&at);
	cie = at;
	put_cie(&at);
	put_fde(&at, cie, code);
	put(&at, 0, sizeof(uint32_t)); /* the end of .eh_frame */
	STORE(code->table, table);
	return table;
}

struct made_code *stub_instruction_at(uintptr_t pc)
{
	static struct made_code *buckets[STUB_BUCKETS];
	const struct return_slot *slot = ARCH_STUB_ROWS ? return_slot_at(pc) : NULL;
	int depth = slot && (size_t)(slot - return_slots) < LOAD(stub_supply.mapped) && slot->caller
			    ? arch_stub_depth(pc)
			    : -1;
	struct made_code **bucket = &buckets[hash_word(pc) % STUB_BUCKETS], *code;
	struct detour_row *row;

	if (depth < 0)
		return NULL;
	for (code = LOAD(*bucket); code; code = code->next)
		if (code->start == pc)
			return code;
	code = (struct made_code *)allocate(align_up(sizeof *code + sizeof *row, WORD));
	if (!code)
		return NULL;
	row = (struct detour_row *)(code + 1);
	row->depth = (int16_t)depth;
	*code = (struct made_code){
		LOAD(*bucket),	  pc, slot->caller - DETOUR_RETURN_BIAS, row, .size = 1, .row_count = 1,
		.in_module = true};
	while (!SWAP_IF(*bucket, &code->next, code))
		;
	return code;
}
