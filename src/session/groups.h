/*
 * Calls that are added up by their keys, in a channel.
 *
 * All threads and forked processes share one common table, which has every key once, and to which they add atomically.
 * A thread that meets a key often gets a copy in a table of its own, and adds there plainly. The copies have a budget,
 * so memory follows the keys and not the threads. `probe` adds up all tables.
 */
#pragma once

#include "language/question.h"
#include "session/histogram.h"

#define GROUP_KEYS_MAX (1 << 21)	      /* in a common table */
#define GROUP_BYTES_MAX (UINT64_C(512) << 20) /* that its keys take */
#define GROUP_ROOT_BITS 12
#define GROUP_BRANCH_BITS 2

/* A place in a channel, in words. 0 is none. */
typedef uint32_t word_offset;

/* A tree that branches by the bits of a key's hash, from the top. */
struct group_table {
	uint64_t keys, bytes;
	uint64_t copied_bytes; /* what the copies take: those of all threads, or in its own table those of one */
	_Alignas(SHARED_UNIT) word_offset roots[1 << GROUP_ROOT_BITS];
};

/* After the key come a struct shared_sum and a struct shared_spread, each if the question has one. */
struct shared_group {
	word_offset branches[1 << GROUP_BRANCH_BITS];
	uint64_t key_words;
	uint64_t calls;
	uint64_t key[];
};

/*
 * A key's first word has the function, the question, and the kind of each column. The values follow: first those of
 * the entry, and then the question's late_keys. A number is a word. A text is a word, and its bytes padded with zeros.
 */
enum key_kind { KEY_NULL, KEY_NUMBER, KEY_TEXT };

#define KEY_KIND_BITS 2
#define KEY_QUESTION_SHIFT (KEY_KIND_BITS * KEYS_MAX)
#define KEY_FUNCTION_SHIFT (KEY_QUESTION_SHIFT + 21)
#define KEY_UNGROUPED (UINT64_C(1) << 63) /* it stands for all keys past the limit */
#define KEY_WORDS_MAX (1 + KEYS_MAX * (1 + TEXT_BYTES_MAX / sizeof(uint64_t)))

/* In a text's word, above its size. */
#define KEY_TEXT_IS_CUT (UINT64_C(1) << 32)
#define KEY_TEXT_IS_AT_NULL (UINT64_C(1) << 33)

/* An integer sum is low + high * 2^64, so that `high` seldom changes. A floating-point sum has its bits in `low`. */
struct shared_sum {
	int64_t low, high;
	uint64_t nulls;
};

/* Buckets for any 64-bit magnitude, and then again for negative numbers. */
#define SPREAD_NEGATIVE (60 * HISTOGRAM_STEPS)
#define SPREAD_BUCKETS (2 * SPREAD_NEGATIVE)
#define SPREAD_FIRST 6

/* A distribution: of --hist, or of times in ticks. Most keys of very many have few calls, and those need no buckets. */
struct shared_spread {
	uint64_t total;
	uint64_t max, inverted_min;   /* a signed number has its top bit flipped */
	word_offset octaves;	      /* an array of word_offset, each of a struct octave */
	uint16_t first[SPREAD_FIRST]; /* the first calls' buckets, plus 1 */
};

static inline size_t group_sum_at(size_t key_words)
{
	return sizeof(struct shared_group) + key_words * sizeof(uint64_t);
}

static inline size_t group_spread_at(const struct question *question, size_t key_words)
{
	return group_sum_at(key_words) + (question->sum.kind ? sizeof(struct shared_sum) : 0);
}

static inline size_t group_size(const struct question *question, size_t key_words)
{
	return group_spread_at(question, key_words) +
	       (question_has_spread(question) ? sizeof(struct shared_spread) : 0);
}
