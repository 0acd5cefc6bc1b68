#include "formats/profile.h"

#include <errno.h>
#include <stdio.h>

/* A string is its offset plus 1, or 0 if it is empty. */
struct kept_frame {
	uint32_t function, module, file;
	uint32_t line, is_inlined;
};

struct kept_stack {
	uint32_t callers, frame;
};

/* Returns where the item was appended, now or earlier under the same key, in units and from 1; or 0. */
static uint32_t intern(struct profile *profile, struct hash_map *numbers, uint64_t key, struct vec *items,
		       const void *item, size_t size, size_t unit)
{
	uint64_t *number = hash_map_put(numbers, key);
	size_t next = items->size / unit + 1;

	if (number && !*number && next < UINT32_MAX && vec_append(items, item, size))
		*number = next;
	if (number && *number)
		return *number;
	profile->error = ENOMEM;
	return 0;
}

static uint32_t add_string(struct profile *profile, const char *text)
{
	size_t size = text ? strlen(text) + 1 : 0;

	if (size <= 1)
		return 0;
	return intern(profile, &profile->string_offsets, hash_bytes(HASH_SEED, text, size) | 1, &profile->strings, text,
		      size, 1);
}

static const char *string_at(const struct profile *profile, uint32_t offset)
{
	return offset ? (const char *)profile->strings.data + offset - 1 : "";
}

/* Strings that the profile gave out may be among the frame's: none of them is added again, so none moves. */
uint32_t profile_add_frame(struct profile *profile, struct named_frame frame)
{
	struct kept_frame kept = {.line = frame.line, .is_inlined = frame.is_inlined};
	char both[300];

	if (frame.function && starts_with(frame.function, "0x") && frame.module && *frame.module &&
	    !strchr(frame.function, ':')) {
		snprintf(both, sizeof both, "%.255s:%.40s", frame.module, frame.function);
		frame.function = both;
	}
	kept.module = add_string(profile, frame.module);
	kept.file = add_string(profile, frame.file);
	kept.function = add_string(profile, frame.function);
	return intern(profile, &profile->frame_numbers, hash_bytes(HASH_SEED, &kept, sizeof kept) | 1, &profile->frames,
		      &kept, sizeof kept, sizeof kept);
}

uint32_t profile_add_stack(struct profile *profile, uint32_t callers, uint32_t frame)
{
	struct kept_stack kept = {callers, frame};

	if (VEC_COUNT(&profile->stacks, struct kept_stack) >= PROFILE_STACKS_MAX)
		profile->error = E2BIG;
	if (profile->error)
		return 0;
	return intern(profile, &profile->stack_numbers, (uint64_t)(callers + 1) << 32 | frame, &profile->stacks, &kept,
		      sizeof kept, sizeof kept);
}

int64_t *profile_values(struct profile *profile, uint32_t stack)
{
	static struct sample nowhere;
	uint32_t number = intern(profile, &profile->sample_numbers, stack + 1, &profile->samples,
				 &(struct sample){.stack = stack}, sizeof nowhere, sizeof nowhere);

	return number ? VEC_AT(&profile->samples, struct sample, number - 1)->values : nowhere.values;
}

void profile_clear_samples(struct profile *profile)
{
	vec_free(&profile->samples);
	hash_map_free(&profile->sample_numbers);
}

void profile_free(struct profile *profile)
{
	profile_clear_samples(profile);
	vec_free(&profile->frames);
	vec_free(&profile->stacks);
	vec_free(&profile->strings);
	hash_map_free(&profile->frame_numbers);
	hash_map_free(&profile->stack_numbers);
	hash_map_free(&profile->string_offsets);
}

uint32_t profile_callers(const struct profile *profile, uint32_t stack)
{
	return VEC_AT(&profile->stacks, struct kept_stack, stack - 1)->callers;
}

uint32_t profile_innermost(const struct profile *profile, uint32_t stack)
{
	return VEC_AT(&profile->stacks, struct kept_stack, stack - 1)->frame;
}

struct named_frame profile_frame(const struct profile *profile, uint32_t frame)
{
	struct kept_frame kept =
		frame ? *VEC_AT(&profile->frames, struct kept_frame, frame - 1) : (struct kept_frame){0};

	return (struct named_frame){kept.function ? string_at(profile, kept.function) : "?",
				    string_at(profile, kept.module), string_at(profile, kept.file), kept.line,
				    kept.is_inlined};
}
