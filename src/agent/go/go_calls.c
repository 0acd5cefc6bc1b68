#include "agent/go/go_calls.h"

#include "agent/groups/open_starts.h"

#define FIRST_BYTES 512

bool go_calls_grow(struct goroutine *goroutine, size_t needed)
{
	struct go_calls *old = goroutine->calls, *calls;
	size_t used = old ? old->end : sizeof *calls, size = old ? 2 * (size_t)old->size : FIRST_BYTES;

	while (size < used + needed)
		size *= 2;
	calls = held_try(size);
	if (!calls)
		return false;
	if (old) {
		copy_words(&calls->held + 1, &old->held + 1, used - sizeof old->held);
		held_release(&old->held);
	} else {
		zero_words(&calls->held + 1, used - sizeof calls->held);
		calls->end = used;
	}
	calls->size = size;
	goroutine->calls = calls;
	return true;
}

void goroutine_forget(struct goroutine *goroutine)
{
	if (goroutine->calls)
		held_release(&goroutine->calls->held);
	goroutine->calls = NULL;
	for (size_t i = 0; goroutine->targets && i < COLLECTORS_MAX; i++) {
		starts_drop(&goroutine->targets[i]);
		goroutine->targets[i].under = NULL;
	}
}
