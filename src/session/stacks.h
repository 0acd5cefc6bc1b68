/* The distinct stacks in a channel. Each is stored once in a tree, and its place in the channel is its id. */
#pragma once

#include "session/layout.h"

/* A stack with more callers than these two together loses those between. */
#define STACK_INNER_FRAMES 896
#define STACK_OUTER_FRAMES 128
#define STACK_DEPTH_MAX (STACK_INNER_FRAMES + STACK_OUTER_FRAMES + 4) /* with a gap of each kind, and the site */

#define STACK_BRANCH_BITS 4
#define STACK_PAYLOAD_WORDS 8

/* The `file` of the frame that stands for those that were lost. Its address says why. */
#define FRAME_FILE_GAP UINT32_MAX
enum {
	GAP_DEEPER,
	GAP_UNKNOWN,
	GAP_SITE, /* none were: the next frame is that of the function which the site lies inside */
};

/* That of generated code, with its process's number added, if `probe` has given one. Its address is absolute. */
#define FRAME_FILE_GENERATED (UINT32_C(1) << 31)

struct stack {
	shared_offset branches[1 << STACK_BRANCH_BITS]; /* by the next bits of the hash */
	uint64_t hash;
	uint32_t function; /* the probed one, which is not among the frames */
	uint32_t depth;
	uint64_t payload[STACK_PAYLOAD_WORDS]; /* starts as zeros, and is the subcommand's own */
	struct stack_frame frames[];	       /* the callers, nearest first */
};

/* The payload of `stacks`. The last adds up the high halves of the values' sizes, to tell whether a sum fits 64 bits.
 */
enum { STACK_CALLS, STACK_SUM, STACK_NULLS, STACK_MAGNITUDE, STACK_VALUES };
