#include "core/hit/hazards.h"

#include "base/util.h"

void (*on_hazard)(enum hazard hazard);

static const char *last;

const char *hazard_text(enum hazard hazard)
{
	static const char *const texts[] = {
		[HAZARD_SMALL_STACK] = "a signal stack had no room to watch one of its calls, so an exec(), clone() or "
				       "jump from there may have gone unseen",
		[HAZARD_UNWATCHED_CALL] = "no branch fits on one of its system calls, so an exec(), clone() or seccomp "
					  "filter through that would not be followed",
		[HAZARD_BARE_HANDLER] =
			"it is static and stripped, so its signal handlers may see a detour's pc after a fault, "
			"or run out of signal stack in a hit",
		[HAZARD_CONTEXT_MASK] = "it saved a context with SIGTRAP blocked while traps existed, and the mask in "
					"that context does not show SIGTRAP",
		[HAZARD_IGNORED_TRAP] = "it ignores SIGTRAP while traps exist, which an exec() beside other threads "
					"does not pass on",
		[HAZARD_OWN_CLONE] = "a module has a system call instruction that may be a clone(); a task that it "
				     "starts on its parent's TLS would corrupt return probes",
		[HAZARD_HEAP_ROOM] =
			"a library that it loaded late uses sbrk(), which fails once the heap reaches a probe's code",
		[HAZARD_HEAP_BLOCKED] =
			"its heap has reached a probe's code; malloc() goes on with mmap(), but a call of sbrk() fails",
		[HAZARD_SHADOW_STACK] = "it has a shadow stack, so an exception or a cancellation from a signal that "
					"interrupts a detour would kill it",
	};

	return texts[hazard];
}

void hazard_note(enum hazard hazard)
{
	STORE(last, hazard_text(hazard));
	if (on_hazard)
		on_hazard(hazard);
}

const char *last_hazard(void)
{
	return LOAD(last);
}
