#include "core/patch/heap_room.h"

#include <unistd.h>

#include "base/util.h"
#include "core/modules/symbols.h"
#include "core/process/snapshot.h"

#define HEAP_ROOM_LEAST (16UL << 20)
#define HEAP_ROOM_MOST (1UL << 40)
#define BRANCH_RANGE (1UL << 32)

static uintptr_t first_code_ahead; /* or 0 */

static bool moves_break(const struct module *module)
{
	return !module_is_system(module) && !module->is_own && !module->is_dependency && !module->is_offline &&
	       (symbol_is_imported(module, "sbrk") || symbol_is_imported(module, "brk"));
}

bool heap_needs_all_room(void)
{
	static uint64_t checked; /* a serial */
	static bool needs;

	for (const struct module *module = modules; module && !needs && checked != modules_serial;
	     module = module->next)
		needs = module->serial > checked && moves_break(module);
	checked = modules_serial;
	return needs;
}

uintptr_t heap_room_end(uintptr_t heap, bool pressed)
{
	const struct mapping *next = maps_next(snapshot_maps(), heap + page_size);

	if (heap_needs_all_room())
		return MIN(next ? MAX(next->start, heap) : UINTPTR_MAX, heap + HEAP_ROOM_MOST);
	return heap + (pressed ? HEAP_ROOM_LEAST : HEAP_ROOM);
}

void heap_note_code(uintptr_t address)
{
	if (address - (uintptr_t)sbrk(0) < BRANCH_RANGE && !heap_needs_all_room())
		STORE(first_code_ahead, MIN(address, first_code_ahead ?: address));
}

/* The kernel keeps a page free between the heap and what follows. */
bool heap_is_blocked(uintptr_t end)
{
	uintptr_t code = LOAD(first_code_ahead);

	return code && end + page_size > code;
}

bool heap_lacks_room(uint64_t since)
{
	for (const struct module *module = modules; first_code_ahead && module; module = module->next)
		if (module->serial > since && moves_break(module))
			return true;
	return false;
}
