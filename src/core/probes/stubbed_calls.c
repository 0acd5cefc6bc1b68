#include "core/probes/stubbed_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/syscalls.h"
#include "core/hit/return_stubs.h"
#include "core/process/snapshot.h"

#define WORDS_AT_ONCE (PAGE_MIN / sizeof(uintptr_t))

/* An emulator's file may show some other memory. */
int stacks_open(void)
{
	uintptr_t known = (uintptr_t)&known, seen = 0;
	int stacks = file_open("/proc/thread-self/mem", O_RDONLY);

	if (stacks < 0 || (pread(stacks, &seen, sizeof seen, (off_t)known) == sizeof seen && seen == known))
		return stacks;
	close(stacks);
	return -1;
}

static bool is_stub_of(const struct site *site, uintptr_t word)
{
	uintptr_t address = ARCH_SIGNS ? stub_if_signed(word) : word;

	return is_stub_return(address) && returns_through(address, &site->hot);
}

/* Between the end of its hit and its stub's call, a call has its own return address, and then the way on. */
static bool precedes_stub(const struct site *site, uintptr_t word)
{
	for (const struct detour *detour = site->detours; detour; detour = detour->next)
		if (word == detour->code + detour->layout.body)
			return true;
	return return_stub_exists(word, &site->hot);
}

/* Memory that has gone holds nothing. */
static bool range_has_stub(int stacks, const struct site *site, uintptr_t lowest, uintptr_t highest, bool may_precede)
{
	static uintptr_t words[WORDS_AT_ONCE];

	for (uintptr_t end = highest + sizeof *words, start; end > lowest; end = start) {
		ssize_t size;

		start = MAX(lowest, align_down(end - 1, PAGE_MIN));
		size = pread(stacks, words, end - start, (off_t)start);
		if (size < 0)
			return errno != EIO;
		for (size_t i = 0; i < size / sizeof *words; i++)
			if (is_stub_of(site, words[i]) || (may_precede && precedes_stub(site, words[i])))
				return true;
	}
	return false;
}

/* Where calls do not push it, another thread may have the address in a register only. */
bool call_may_have_stub(int stacks, const struct site *site, uintptr_t sp, bool is_own_thread)
{
	uintptr_t highest = sp + ARCH_CALL_SP_SLOT, lowest = highest;

	if (stacks < 0 || (!ARCH_CALL_PUSHES && !is_own_thread))
		return true;
	if (ARCH_RETURN_SLOT_VARIES) {
		const struct mapping *stack = maps_find(snapshot_maps(), highest);

		if (!stack)
			return snapshot_maps_error();
		lowest -= MIN(highest - stack->start, FRAME_SEARCHED);
	}
	return range_has_stub(stacks, site, lowest, highest, !is_own_thread);
}
