/* A load that may fault. Each is listed, so that a signal handler can send the thread on as if it had failed. */
#pragma once

#include "base/util.h"
#include "sys.h"

/* Both count from where they themselves lie. */
struct caught_load {
	int32_t load, after;
};

/* The linker provides these. */
extern const struct caught_load caught_loads[] __asm__("__start_caught_loads") __attribute__((visibility("hidden")));
extern const struct caught_load caught_loads_end[] __asm__("__stop_caught_loads") __attribute__((visibility("hidden")));

#define CAUGHT_LOAD(instruction)                                                                          \
	__asm__ volatile("1:\t" instruction "\n\t" ARCH_NOTE_LOADED "\n2:\n"                              \
			 ".pushsection caught_loads,\"aR\"\n.balign 4\n.long 1b - ., 2b - .\n.popsection" \
			 : "=r"(bits), "+r"(is_loaded)                                                    \
			 : "r"(address))

/* `size` is 1, 2, 4 or 8. */
static ALWAYS_INLINE bool caught_load(uintptr_t address, size_t size, uint64_t *value)
{
	uint64_t bits, is_loaded = 0;

	if (size == sizeof(uint64_t))
		CAUGHT_LOAD(ARCH_LOAD_8);
	else if (size == sizeof(uint32_t))
		CAUGHT_LOAD(ARCH_LOAD_4);
	else if (size == sizeof(uint16_t))
		CAUGHT_LOAD(ARCH_LOAD_2);
	else
		CAUGHT_LOAD(ARCH_LOAD_1);
	*value = bits;
	return __builtin_expect(is_loaded != 0, 1);
}

/* Where to go on if the instruction at this address is such a load, or 0. */
static inline uintptr_t after_caught_load(uintptr_t pc)
{
	for (const struct caught_load *entry = caught_loads; entry < caught_loads_end; entry++)
		if ((uintptr_t)&entry->load + entry->load == pc)
			return (uintptr_t)&entry->after + entry->after;
	return 0;
}
