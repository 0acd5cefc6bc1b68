/*
 * An assist is a hook with no handler, which a return probe needs somewhere other than at its own sites. A guard keeps
 * return stubs from a function that reads its caller. The others watch a function's exits, in place of a stub.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether a function's returns are to be seen at its exits. */
enum exit_need {
	EXITS_UNWANTED,
	EXITS_WANTED, /* if they can be probed; otherwise by a stub, for the calls that may have one */
	EXITS_NEEDED,
};

enum assist_kind {
	ASSIST_GUARD,
	ASSIST_ARRIVAL, /* at the entry of a function whose exits all have assists of the same probe */
	ASSIST_RETURN,
	ASSIST_JUMP,
	ASSIST_JUMP_INDIRECT,
};

/* What reports say of a function whose stub may come to such a one. */
#define UNGUARDED_DOUBT                                                                                           \
	"it may tail-call through a pointer, and some code is too large to search for functions that read their " \
	"caller; such a one would see a return stub"

/* A hook's data. */
struct assist {
	uintptr_t function; /* the start of the one whose entry or exit this is */
	uintptr_t target;   /* the start of the one that a jump calls, or is expected to; or 0 */
	uintptr_t slot;	    /* the word that a jump goes through, perhaps by way of a linker's stub; or 0 */
	uint64_t route;	    /* as in struct code_exit, like `spare` and `is_plain_return` */
	uint32_t size;	    /* of the function */
	uint8_t inset;	    /* of its arrival */
	uint8_t kind, spare;
	bool is_plain_return;
	uint8_t need; /* enum exit_need; unwanted for a function that only a tail call brought in */
};
