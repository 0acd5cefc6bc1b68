/*
 * A profile: stacks of named frames, each with the same few values. `stacks`, `heap` and `report` fill one, and print
 * it through profile_output.h.
 *
 * Equal frames share a number, and so do equal stacks. A stack is its innermost frame and the stack of its callers,
 * and 0 is the empty one. Numbers last until the profile is freed. A zeroed profile is ready for use.
 */
#pragma once

#include "base/hash_map.h"
#include "formats/writer.h"

#define PROFILE_VALUES_MAX 6
#define PROFILE_STACKS_MAX (1 << 24)

/* A string that is NULL or empty is unknown, as is the line 0. Those that a profile gives out are never NULL. */
struct named_frame {
	const char *function, *module, *file;
	unsigned line;
	bool is_inlined; /* into the frame that calls it */
};

struct sample {
	uint32_t stack;
	int64_t values[PROFILE_VALUES_MAX];
};

struct profile {
	struct vec samples; /* of struct sample: one for each stack that has values */
	int error;	    /* ENOMEM, or E2BIG past PROFILE_STACKS_MAX; printing then fails with it */

	struct vec frames, stacks, strings;
	struct hash_map frame_numbers, stack_numbers, string_offsets, sample_numbers;
};

/* The strings are copied. A function that is only an address, as in 0x1f40, gets its module before it. */
uint32_t profile_add_frame(struct profile *profile, struct named_frame frame);

/* The stack in which `callers` have called `frame`. */
uint32_t profile_add_stack(struct profile *profile, uint32_t callers, uint32_t frame);

/* A stack's values, to add to. They start as zeros, and the pointer lasts until the next call. */
int64_t *profile_values(struct profile *profile, uint32_t stack);

/* Numbers from a program may be anything, so a sum wraps around. */
static inline void profile_add_to(int64_t *value, uint64_t amount)
{
	*value = (int64_t)((uint64_t)*value + amount);
}

/* Forgets the values, to add them up anew. Frames and stacks stay. */
void profile_clear_samples(struct profile *profile);
void profile_free(struct profile *profile);

/* These read a stack other than 0. A frame's strings last until the next frame is added. */
uint32_t profile_callers(const struct profile *profile, uint32_t stack);
uint32_t profile_innermost(const struct profile *profile, uint32_t stack);
struct named_frame profile_frame(const struct profile *profile, uint32_t frame);
