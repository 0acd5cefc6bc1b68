/* What may have gone unseen in a process, or made it behave otherwise than alone. doubts.h is for one function. */
#pragma once

#include <stdbool.h>

enum hazard {
	HAZARD_SMALL_STACK,
	HAZARD_UNWATCHED_CALL,
	HAZARD_BARE_HANDLER,
	HAZARD_CONTEXT_MASK,
	HAZARD_IGNORED_TRAP,
	HAZARD_OWN_CLONE,
	HAZARD_HEAP_ROOM,
	HAZARD_HEAP_BLOCKED,
	HAZARD_SHADOW_STACK,
};

/* With any other, the results are whole. */
static inline bool hazard_hides_calls(enum hazard hazard)
{
	return hazard == HAZARD_SMALL_STACK || hazard == HAZARD_UNWATCHED_CALL;
}

/* It is fit for a light handler, and takes little stack. So must the hook, through which the agent tells `probe`. */
void hazard_note(enum hazard hazard);
extern void (*on_hazard)(enum hazard hazard);

const char *hazard_text(enum hazard hazard);

/* The text of the last one, or NULL. */
const char *last_hazard(void);
