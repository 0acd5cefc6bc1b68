#include "report/tables/stored_groups.h"

#include <errno.h>
#include <stdlib.h>

#include "language/arithmetic.h"
#include "language/operators.h"
#include "session/groups.h"

#define TOP_BIT (UINT64_C(1) << 63)
#define KEY_BYTES_MAX (KEYS_MAX * (sizeof(struct put_value) + TEXT_BYTES_MAX))

static void *words_at(const struct channel *channel, word_offset offset, size_t size)
{
	const size_t per_unit = SHARED_UNIT / sizeof(uint64_t);
	uint64_t *unit = channel_at(channel, offset / per_unit, offset % per_unit * sizeof *unit + size);

	return unit ? unit + offset % per_unit : NULL;
}

static uint64_t take(const struct gathering *gathering, uint64_t *number)
{
	uint64_t value = LOAD(*number);

	if (value && gathering->empties)
		*number = 0;
	return value;
}

/* Values that are shown alike are made equal. Go's nil is a value, and no missing one. */
static void append_value(struct group *key, const struct type *type, struct put_value value, const uint64_t *text)
{
	char *to = (char *)key->key + key->key_size;
	bool is_null = value.is_text && !value.bits && type->kind == TYPE_POINTER;

	if (is_null && type->text_form < TEXT_GO_ANY)
		return;
	if (value.is_text)
		value.bits = !is_null;
	else if (type->kind == TYPE_UNTYPED && value.bits >= UNTYPED_NEGATIVE_FIRST && value.bits <= UINT32_MAX)
		value.bits = extend_bits(value.bits, 32, true);
	memcpy(mempcpy(to, &value, sizeof value), text, align_up(value.size, sizeof *text));
	key->key_size += sizeof value + align_up(value.size, sizeof *text);
}

/* Returns false if the words are no key of that question. */
static bool read_values(const struct compiled *compiled, uint64_t head, const uint64_t *words, size_t count,
			struct group *key)
{
	const struct question *question = compiled->question;
	struct put_value values[KEYS_MAX];
	const uint64_t *texts[KEYS_MAX] = {0};
	size_t at = 1;

	for (unsigned i = 0; i < 2U * question->key_count; i++) {
		unsigned column = i % question->key_count;
		enum key_kind kind = head >> KEY_KIND_BITS * column & ((1 << KEY_KIND_BITS) - 1);
		uint64_t word;

		if (kind == KEY_NULL || (question->late_keys >> column & 1) != i / question->key_count)
			continue;
		if (at >= count)
			return false;
		word = LOAD(words[at++]);
		values[column] = kind == KEY_NUMBER
					 ? (struct put_value){word, .column = column}
					 : (struct put_value){!(word & KEY_TEXT_IS_AT_NULL), (uint32_t)word, column,
							      word & KEY_TEXT_IS_CUT ? PUT_CUT : PUT_WHOLE, true};
		if (values[column].size > TEXT_BYTES_MAX)
			return false;
		texts[column] = words + at;
		at += align_up(values[column].size, sizeof word) / sizeof word;
	}
	for (size_t column = 0; at == count && column < question->key_count; column++)
		if (texts[column])
			append_value(key, compiled->columns[column].type, values[column], texts[column]);
	return at == count;
}

static void gather_sum(const struct gathering *gathering, struct shared_sum *sum, enum number_kind kind,
		       struct tally *tally)
{
	uint64_t low = take(gathering, (uint64_t *)&sum->low), high = take(gathering, (uint64_t *)&sum->high);
	struct tally part = {.nulls = take(gathering, &sum->nulls)};

	if (kind == NUMBER_FLOAT)
		memcpy(&part.float_sum, &low, sizeof low);
	else
		part.sum = (wide_integer)(((unsigned __int128)high << 64) + (int64_t)low);
	tally_merge(tally, &part);
}

static bool add_bucket(struct tally *tally, int bucket, uint64_t calls)
{
	return bucket >= SPREAD_BUCKETS ||
	       distribution_add(&tally->spread, bucket < SPREAD_NEGATIVE ? bucket : SPREAD_NEGATIVE - bucket, calls);
}

/* The bounds are read last, so that they hold all that was counted. */
static bool gather_spread(const struct gathering *gathering, struct shared_spread *spread, bool is_signed,
			  struct tally *tally)
{
	const int octave_count = SPREAD_BUCKETS / HISTOGRAM_STEPS;
	const word_offset *octaves =
		words_at(gathering->channel, LOAD(spread->octaves), octave_count * sizeof *octaves);
	wide_integer bias = is_signed ? TOP_BIT : 0;
	uint64_t max, inverted_min;
	bool good = true;

	for (size_t i = 0; i < SPREAD_FIRST; i++) {
		uint16_t first = LOAD(spread->first[i]);

		good &= !first || add_bucket(tally, first - 1, 1);
		if (gathering->empties)
			spread->first[i] = 0;
	}
	for (int i = 0; octaves && i < octave_count; i++) {
		struct octave *octave = words_at(gathering->channel, LOAD(octaves[i]), sizeof *octave);

		for (int step = 0; octave && step < HISTOGRAM_STEPS; step++)
			good &= add_bucket(tally, i * HISTOGRAM_STEPS + step, take(gathering, &octave->buckets[step]));
	}
	max = take(gathering, &spread->max);
	inverted_min = take(gathering, &spread->inverted_min);
	distribution_bound(tally->spread, ~inverted_min - bias, max - bias, take(gathering, &spread->total));
	return good;
}

/* `key` is room to work in. Returns false if memory is out. */
static bool gather_group(const struct gathering *gathering, word_offset offset, struct group *key,
			 struct group_set *set)
{
	const struct catalog *catalog = gathering->reporter->catalog;
	struct shared_group *shared = words_at(gathering->channel, offset, group_sum_at(1));
	uint64_t words = shared ? LOAD(shared->key_words) : 0, head = shared ? LOAD(shared->key[0]) : 0;
	const struct compiled *compiled;
	const struct question *question;
	struct tally *tally;

	*key = (struct group){
		.function = (head & ~KEY_UNGROUPED) >> KEY_FUNCTION_SHIFT,
		.question = head % (UINT64_C(1) << KEY_FUNCTION_SHIFT) >> KEY_QUESTION_SHIFT,
		.is_ungrouped = head & KEY_UNGROUPED,
	};
	compiled = catalog_question(catalog, key->question);
	question = compiled ? compiled->question : NULL;
	if (!question || !words || words > KEY_WORDS_MAX || key->function >= LOAD(catalog->function_count) ||
	    !words_at(gathering->channel, offset, group_size(question, words)) || !LOAD(shared->calls) ||
	    !read_values(compiled, head, shared->key, words, key))
		return true;
	tally = groups_tally(set, key);
	if (!tally)
		return false;
	tally->calls += take(gathering, &shared->calls);
	if (question->sum.kind)
		gather_sum(gathering, (void *)((char *)shared + group_sum_at(words)), question->sum.kind, tally);
	return !question_has_spread(question) ||
	       gather_spread(gathering, (void *)((char *)shared + group_spread_at(question, words)),
			     question->hist.kind == NUMBER_SIGNED, tally);
}

/* The links may have been made to go round, so no more groups are visited than there can be. */
static bool gather_table(const struct gathering *gathering, shared_offset offset, struct group_set *set)
{
	const struct group_table *table = channel_at(gathering->channel, offset, sizeof *table);
	struct group *key = table ? malloc(sizeof *key + KEY_BYTES_MAX) : NULL;
	size_t most = MIN((size_t)2 * GROUP_KEYS_MAX, gathering->channel->capacity / group_sum_at(1));
	struct vec waiting = {0};
	bool good = !table || (key && vec_append(&waiting, table->roots, sizeof table->roots));

	for (size_t visits = 0; good && waiting.size && visits < most;) {
		word_offset next = *VEC_AT(&waiting, word_offset, VEC_COUNT(&waiting, word_offset) - 1);
		const struct shared_group *shared = words_at(gathering->channel, next, sizeof *shared);

		waiting.size -= sizeof next;
		visits += shared != NULL;
		good = !shared || (gather_group(gathering, next, key, set) &&
				   vec_append(&waiting, shared->branches, sizeof shared->branches));
	}
	vec_free(&waiting);
	free(key);
	return good;
}

void stored_groups_gather(const struct gathering *gathering, const struct lane *lane, struct group_set *set)
{
	if (!gather_table(gathering, LOAD(lane->common_groups), set) ||
	    !gather_table(gathering, LOAD(lane->own_groups), set))
		gathering->reporter->out.error = ENOMEM;
}
