/* Unwind tables: the input is a segment, read as .eh_frame_hdr and, at each aligned place, as an FDE. */
#include "core/elf/eh_frame.h"
#include "fuzz.h"

static void try_fde(struct bytes memory, uintptr_t address)
{
	static struct vec rows;
	struct register_rules registers;
	struct fde fde;

	rows.size = 0;
	if (fde_parse(memory, address, &fde)) {
		fde_is_called_at(&fde, fde.start + fde.size / 2);
		fde_expression(&fde, fde_registers_at(&fde, fde.start + fde.size / 2, &registers).cfa_expression);
		for (size_t i = 0; i < COUNT_OF(registers.of); i++)
			fde_expression(&fde, registers.of[i].operand);
		fde_rows(&fde, fde.start + fde.size / 2, &rows);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct bytes memory = {data, size};

	for (size_t i = 0; i < eh_frame_count(memory, (uintptr_t)data); i++)
		try_fde(memory, eh_frame_entry((uintptr_t)data, i));
	for (size_t at = 0; at < size; at += 4)
		try_fde(memory, (uintptr_t)data + at);
	return 0;
}
