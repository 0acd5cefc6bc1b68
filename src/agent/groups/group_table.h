/* Adds a call to the group of its key; see session/groups.h. All of this is fit for a light handler. */
#pragma once

#include "agent/collect/writer.h"
#include "session/groups.h"

struct group_key {
	uint64_t *words;
	size_t count;
	uint64_t hash;
};

/* What a call adds to its group, besides itself. */
struct group_addition {
	const struct saved_values *saved; /* for --sum and --hist */
	uint64_t ticks;
};

static inline uint64_t key_hash_next(uint64_t hash, uint64_t word)
{
	return ((hash << 23 | hash >> 41) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

/* A key's first word, without the kinds of its columns. */
static ALWAYS_INLINE uint64_t key_head(const struct point *point)
{
	return (uint64_t)point->function << KEY_FUNCTION_SHIFT | (uint64_t)point->question_index << KEY_QUESTION_SHIFT;
}

/* `hash` is of its other words. A text's bytes come before its size there. */
static ALWAYS_INLINE struct group_key key_of(uint64_t *words, size_t count, uint64_t hash)
{
	return (struct group_key){words, count, hash + key_hash_next(0, words[0])};
}

/*
 * Makes a key of those values that a question has put for --by. It takes their place,
 * and the word before them.
 */
static ALWAYS_INLINE struct group_key key_from_values(const struct point *point, uint64_t *values, const void *end)
{
	uint64_t head = key_head(point), *to = values, hash = 0;

	for (const uint64_t *from = values; from != end;) {
		/* Each field is loaded as it has just been stored. A wider load would wait for those stores. */
		const volatile struct put_value *value = (const void *)from;
		uint64_t bits = value->bits;
		size_t left = value->size, column = value->column;
		bool is_text = value->is_text;

		from += sizeof *value / sizeof *from;
		if (column >= point->question->key_count) {
			from += align_up(left, sizeof *from) / sizeof *from;
			continue;
		}
		head |= (uint64_t)(KEY_NUMBER + is_text) << KEY_KIND_BITS * column;
		if (is_text)
			bits = left | (value->status == PUT_CUT ? KEY_TEXT_IS_CUT : 0) |
			       (bits ? 0 : KEY_TEXT_IS_AT_NULL);
		COMPILER_BARRIER();
		*to++ = bits;
		for (; left >= sizeof *from; left -= sizeof *from)
			hash = key_hash_next(hash, *to++ = *from++);
		if (left)
			hash = key_hash_next(hash, *to++ = *from++ & ~(UINT64_MAX << 8 * left));
		hash = key_hash_next(hash, bits);
	}
	values[-1] = head;
	return key_of(values - 1, to - values + 1, hash);
}

static ALWAYS_INLINE void *link_word(const struct link *link, word_offset offset)
{
	return (uint64_t *)link->header + offset;
}

static ALWAYS_INLINE bool group_has_key(const struct shared_group *group, const struct group_key *key)
{
	if (group->key_words != key->count)
		return false;
	for (size_t i = 0; i < key->count; i++)
		if (group->key[i] != key->words[i])
			return false;
	return true;
}

/* The thread's own copy, or NULL. */
static ALWAYS_INLINE struct shared_group *own_group(const struct link *link, const struct lane *lane,
						    const struct group_key *key)
{
	const struct group_table *table = link_at(link, lane->own_groups);
	word_offset offset = lane->own_groups ? table->roots[key->hash >> (64 - GROUP_ROOT_BITS)] : 0;

	for (uint64_t bits = key->hash << GROUP_ROOT_BITS; offset; bits <<= GROUP_BRANCH_BITS) {
		struct shared_group *group = link_word(link, offset);

		if (__builtin_expect(group_has_key(group, key), 1))
			return group;
		offset = group->branches[bits >> (64 - GROUP_BRANCH_BITS)];
	}
	return NULL;
}

void own_group_measure(struct lane *lane, const struct point *point, struct shared_group *group,
		       struct group_addition addition);
void common_group_add(struct lane *lane, const struct point *point, struct group_key key,
		      struct group_addition addition);

static ALWAYS_INLINE void group_add(struct lane *lane, const struct point *point, struct group_key key,
				    struct group_addition addition)
{
	struct shared_group *group = own_group(&point->collector->link, lane, &key);

	if (__builtin_expect(!group, 0))
		common_group_add(lane, point, key, addition);
	else if (point->question->sum.kind || question_has_spread(point->question))
		own_group_measure(lane, point, group, addition);
	else
		group->calls++;
}
