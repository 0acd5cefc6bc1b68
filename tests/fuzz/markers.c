/* USDT notes, and the operands in them. */
#include "core/modules/usdt.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	Elf64_Phdr segment = {.p_type = PT_LOAD, .p_flags = PF_R | PF_W, .p_memsz = UINT64_MAX / 2};
	struct module module = {.headers = &segment, .header_count = 1, .file.marker_base = 8};
	struct bytes notes = {data, size};
	struct marker_note note;
	struct marker marker;

	while (marker_next(&notes, &note))
		marker_prepare(&module, &note, &marker);
	return 0;
}
