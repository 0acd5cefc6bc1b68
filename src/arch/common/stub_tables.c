/* Unwind tables for return stubs that lie in no module, as the agent's do. */
#include "arch/arch.h"
#include "arch/common/code.h"

#ifdef AGENT
/* The template, from return_pool.h. It is complete but for the pool's address, in the header and in the FDE. */
extern const uint8_t stub_tables[] __attribute__((visibility("hidden")));
extern const uint8_t stub_tables_personality[] __attribute__((visibility("hidden")));
extern const uint32_t stub_tables_size __attribute__((visibility("hidden")));

struct header {
	uint8_t version, encodings[3];
	int32_t eh_frame;
	uint32_t count;
	int32_t pool, fde; /* from the header's start */
};

#define FDE_START 8 /* after its length and the way to its CIE; it counts from its own place */

size_t arch_write_stub_tables(uint8_t to[STUB_TABLES_MAX], uintptr_t pool)
{
	struct header header;
	int64_t from_header = (int64_t)(pool - (uintptr_t)to), from_fde;

	memcpy(&header, stub_tables, sizeof header);
	from_fde = from_header - (header.fde + FDE_START);
	if (stub_tables_size > STUB_TABLES_MAX || !fits_signed(from_header, 32) || !fits_signed(from_fde, 32))
		return 0;
	memcpy(to, stub_tables, stub_tables_size);
	memcpy(to + offsetof(struct header, pool), &(int32_t){(int32_t)from_header}, sizeof(int32_t));
	memcpy(to + header.fde + FDE_START, &(int32_t){(int32_t)from_fde}, sizeof(int32_t));
	return stub_tables_size;
}

uintptr_t *arch_stub_personality(uint8_t tables[STUB_TABLES_MAX])
{
	return (uintptr_t *)(tables + ((uintptr_t)stub_tables_personality - (uintptr_t)stub_tables));
}
#endif
