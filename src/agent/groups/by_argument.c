/* It knows only the usual case, a key of which the thread has its own copy, and leaves all else to grouped_hit(). */
#include "agent/groups/by_argument.h"

#include "agent/groups/group_table.h"
#include "agent/groups/grouped.h"
#include "agent/reads/safe_read.h"
#include "language/arithmetic.h"

#define TEXT_WORDS 32
#define ONES UINT64_C(0x0101010101010101)

static ALWAYS_INLINE bool count_own(const struct point *point, struct group_key key)
{
	const struct lane *lane = own_writers()[point->writer].lane;
	struct shared_group *group = lane ? own_group(&point->collector->link, lane, &key) : NULL;

	if (__builtin_expect(group != NULL, 1))
		group->calls++;
	return group;
}

/* A word may reach past the text's end, and so into a page that is not there. */
static ALWAYS_INLINE bool count_by_text(const struct point *point, uintptr_t address)
{
	uint64_t words[2 + TEXT_WORDS], *text = words + 2, hash = 0, word, zeros;
	size_t count = 0, rest;

	if (!may_load_plainly(address))
		return false;
	for (;; count++, address += sizeof word) {
		if (count == TEXT_WORDS || address % PAGE_MIN > PAGE_MIN - sizeof word ||
		    !caught_load(address, sizeof word, &word))
			return false;
		zeros = (word - ONES) & ~word & ONES << 7;
		if (zeros)
			break;
		hash = key_hash_next(hash, text[count] = word);
	}
	rest = __builtin_ctzll(zeros) / 8;
	words[0] = key_head(point) | KEY_TEXT;
	words[1] = count * sizeof word + rest;
	if (rest)
		hash = key_hash_next(hash, text[count++] = word & ~(UINT64_MAX << 8 * rest));
	return count_own(point, key_of(words, 2 + count, key_hash_next(hash, words[1])));
}

static OUT_OF_LINE void text_hit(struct probe_hit *hit, const struct point *point, uintptr_t address)
{
	plain_loads_decide(hit, point->module_low);
	if (!count_by_text(point, address))
		grouped_hit(hit, (void *)point);
}

void count_by_argument(struct probe_hit *hit, void *data)
{
	const struct point *point = data;
	const struct plain_argument *argument = &point->question->only_key;
	uint64_t words[] = {key_head(point) | KEY_NUMBER, hit->arg[argument->index]};

	if (argument->is_text)
		return text_hit(hit, point, words[1]);
	words[1] = extend_bits(words[1], argument->bits, argument->is_signed);
	if (!count_own(point, key_of(words, COUNT_OF(words), key_hash_next(0, words[1]))))
		grouped_hit(hit, data);
}
