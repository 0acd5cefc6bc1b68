/*
 * The seam for finding the instructions by which control leaves a function. Each back end's exit_route.h adds, for a
 * hit on the general path at such an instruction:
 *
 *   frame_takes_route(frame, route)   whether its condition holds
 *   frame_route_target(frame, route)  where an indirect jump leads, or 0 if that cannot be told
 */
#pragma once

#include "arch/arch.h"

enum way_out {
	WAY_RETURN,
	WAY_JUMP,     /* a direct one, out of the code or back to its entry */
	WAY_INDIRECT, /* it may be a tail call */
	WAY_TABLE,    /* a switch's; but if `target` is set, only if that table of 32-bit distances leads back in */
};

struct code_exit {
	uintptr_t address;
	uintptr_t target; /* of a direct jump; or the word that an indirect one goes through, if that is fixed; or 0 */
	uint64_t route;	  /* the back end's own */
	uint8_t way;
	bool is_plain_return; /* the stack and the return address are as they were at the call */
	uint8_t spare;	      /* how many bytes after it are filler that never runs */
	uint8_t epilogue; /* how many before it only take the frame down, and are entered at the first; x86_64 only */
};

#define EXITS_REFUSAL(why) "its return address must not be touched, and its exits cannot all be found: " why
#define EXITS_UNREADABLE EXITS_REFUSAL("not all of its code can be read as instructions")
#define EXITS_RUN_ON EXITS_REFUSAL("it runs on into the code that follows it")
#define EXITS_NO_MEMORY EXITS_REFUSAL("memory is out")

/*
 * Appends a struct code_exit for each, in order. `inset` is where the probe on its entry lies. Returns NULL, or why
 * they cannot all be found.
 */
struct vec;
const char *arch_scan_exits(struct code_view code, size_t inset, struct vec *exits);

/* Where control goes from one instruction. */
struct flow_step {
	uintptr_t target; /* of a direct branch or call, or 0 */
	uintptr_t word;	  /* that an indirect one goes through, if that is fixed; or 0 */
	uint8_t length;
	bool falls_through, calls, is_filler;
	bool leads_anywhere; /* an indirect jump through no fixed word, which may be a switch's */
};

/* Returns false if there is no instruction at that offset. */
bool arch_flow_step(struct code_view code, size_t offset, struct flow_step *step);
