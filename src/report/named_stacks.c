#include "report/named_stacks.h"

#include <errno.h>

#define INLINED_MAX 128

/* An address is described once. Its frames are kept as a stack of their own, with no callers. */
static uint32_t frames_at(struct reporter *reporter, struct stack_frame frame)
{
	struct profile *profile = &reporter->profile;
	uint64_t key = hash_bytes(HASH_SEED + frame.file, &frame.address, sizeof frame.address) | 1;
	uint64_t *known = hash_map_put(&reporter->described_frames, key);
	const char *gap = frame.address == GAP_DEEPER ? "[deeper]" : "[unknown callers]";

	if (!known)
		profile->error = ENOMEM;
	else if (!*known && frame.file == FRAME_FILE_GAP)
		*known = profile_add_stack(profile, 0, profile_add_frame(profile, (struct named_frame){gap}));
	else if (!*known)
		*known = reporter->describe_frame(frame, profile);
	return known ? *known : 0;
}

uint32_t named_stack_add_frame(struct reporter *reporter, uint32_t callers, struct stack_frame frame)
{
	struct profile *profile = &reporter->profile;
	uint32_t frames[INLINED_MAX];
	size_t count = 0;

	for (uint32_t at = frames_at(reporter, frame); at && count < INLINED_MAX; at = profile_callers(profile, at))
		frames[count++] = profile_innermost(profile, at);
	while (count)
		callers = profile_add_stack(profile, callers, frames[--count]);
	return callers;
}

uint32_t named_stack_add_function(struct reporter *reporter, uint32_t callers, uint32_t function)
{
	const struct listed_function *listed = catalog_named(reporter->catalog, function);

	return profile_add_stack(
		&reporter->profile, callers,
		profile_add_frame(&reporter->profile, (struct named_frame){listed->name, listed->module}));
}

/* An inlined copy's first instruction may belong to it, and even to a copy within it. Those frames are no callers. */
static uint32_t callers_of_copy(const struct profile *profile, uint32_t stack, const char *function)
{
	for (uint32_t at = stack; at; at = profile_callers(profile, at)) {
		struct named_frame frame = profile_frame(profile, profile_innermost(profile, at));

		if (!frame.is_inlined)
			break;
		if (strcmp(frame.function, function) == 0)
			return profile_callers(profile, at);
	}
	return stack;
}

uint32_t named_stack(struct reporter *reporter, const struct stored_stack *stack)
{
	uint32_t named = 0;

	for (size_t i = stack->depth; i--;) {
		struct stack_frame frame = stack->frames[i];

		if (frame.file == FRAME_FILE_GAP && frame.address == GAP_SITE)
			named = callers_of_copy(&reporter->profile, named,
						catalog_named(reporter->catalog, stack->function)->name);
		else
			named = named_stack_add_frame(reporter, named, frame);
	}
	return named_stack_add_function(reporter, named, stack->function);
}

uint32_t named_stack_of_id(struct reporter *reporter, const struct channel *channel, shared_offset id)
{
	struct stored_stack stack;

	return stored_stack_read(channel, reporter->catalog, id, &stack) ? named_stack(reporter, &stack) : 0;
}
