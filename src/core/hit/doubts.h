/* What a hit or the patching may find out about a function, for which its numbers or its call data are marked as
 * inexact. */
#pragma once

#include <stddef.h>

enum hook_doubt {
	DOUBT_NONE,
	DOUBT_TWINS,	 /* a call has, or may have, begun at the stack pointer of another that is open */
	DOUBT_CYCLE,	 /* a tail call has come to a function that is in its chain already */
	DOUBT_UNGUARDED, /* one of its probe's guards could not be patched */
};

/* Returns NULL for any other number. */
static inline const char *doubt_text(unsigned doubt)
{
	if (doubt == DOUBT_TWINS)
		return "a call was still open when another came at or above its place; either a jump or an exception "
		       "left it unseen, or coroutines share a stack there, and their calls may be mixed up";
	if (doubt == DOUBT_CYCLE)
		return "a cycle of tail calls came back to it; only the first of those calls is seen to end, and its "
		       "time holds the others";
	if (doubt == DOUBT_UNGUARDED)
		return "a function that reads its caller could not be patched, and would see a return stub after a "
		       "tail call";
	return NULL;
}
