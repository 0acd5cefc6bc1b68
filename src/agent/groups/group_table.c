#include "agent/groups/group_table.h"

#include "agent/collect/evaluate_full.h"
#include "agent/engine/process_state.h"
#include "language/operations.h"

#define CHUNK_BYTES 4096
#define LARGEST_BYTES (64 << 10) /* of anything that a word_offset leads to */
#define CALLS_PER_COPY 32	 /* the thread that makes each such call of a common group gets a copy */
#define OWN_BYTES_MAX (4 << 20)
#define COPIED_BYTES_MAX (24 << 20)
#define SPREAD_BYTES_USUAL 1500
#define TOP_BIT (UINT64_C(1) << 63)

_Static_assert(FUNCTIONS_MAX <= UINT64_C(1) << (63 - KEY_FUNCTION_SHIFT), "a key's first word has room");
_Static_assert(QUESTIONS_MAX < 1 << (KEY_FUNCTION_SHIFT - KEY_QUESTION_SHIFT), "a key's first word has room");

/* Where a thread takes small things from. */
struct room {
	struct link *link;
	struct lane *lane;
};

/* Returns zeroed words, or 0. The lane's chunk is in one word, since a hit may be abandoned at any instruction. */
static word_offset take_words(struct room room, size_t bytes)
{
	uint64_t chunk = room.lane->group_room, words = bytes / sizeof(uint64_t);

	if (chunk >> 32 < words) {
		size_t size = align_up(bytes > CHUNK_BYTES / 4 ? bytes : CHUNK_BYTES, SHARED_UNIT);
		word_offset start = link_take(room.link, size) * (SHARED_UNIT / sizeof(uint64_t));

		if (!start || size != CHUNK_BYTES)
			return start;
		chunk = (uint64_t)size / sizeof(uint64_t) << 32 | start;
	}
	STORE(room.lane->group_room, chunk + words - (words << 32));
	return (word_offset)chunk;
}

/* What another process has added may lie beyond what this one has mapped. Returns NULL for 0. */
static ALWAYS_INLINE void *reach(struct link *link, word_offset offset, bool is_common)
{
	if (is_common && (uint64_t)offset * sizeof(uint64_t) + LARGEST_BYTES > LOAD(link->mapped) &&
	    !link_cover(link, 0))
		return NULL;
	return offset ? link_word(link, offset) : NULL;
}

static OUT_OF_LINE word_offset fill_place(struct room room, word_offset *place, size_t bytes)
{
	word_offset offset = take_words(room, bytes), found = 0;

	return !offset || SWAP_IF(*place, &found, offset) ? offset : found;
}

static ALWAYS_INLINE void *object_at(struct room room, word_offset *place, size_t bytes, bool is_common)
{
	word_offset offset = LOAD(*place);

	return reach(room.link, __builtin_expect(offset, 1) ? offset : fill_place(room, place, bytes), is_common);
}

/* Returns what it was. */
static ALWAYS_INLINE uint64_t add_to(uint64_t *number, uint64_t value, bool is_common)
{
	return is_common ? ADD(*number, value) : (*number += value) - value;
}

static ALWAYS_INLINE void raise_to(uint64_t *number, uint64_t value, bool is_common)
{
	uint64_t old = is_common ? LOAD(*number) : *number;

	if (!is_common && old < value)
		*number = value;
	while (is_common && old < value && !SWAP_IF(*number, &old, value))
		;
}

static OUT_OF_LINE void add_float(struct shared_sum *sum, uint64_t bits)
{
	static const struct step addition = {OP_FLOAT_ADD};
	uint64_t *total = (uint64_t *)&sum->low, old = LOAD(*total), result;

	do
		evaluate_in_full(NULL, NULL, &addition, old, bits, &result);
	while (!SWAP_IF(*total, &old, result));
}

static ALWAYS_INLINE void add_to_sum(struct shared_sum *sum, struct kept_number number,
				     const struct saved_values *saved, bool is_common)
{
	int64_t value, low, high;

	if (!(saved->present >> number.slot & 1)) {
		add_to(&sum->nulls, 1, is_common);
		return;
	}
	value = (int64_t)saved->values[number.slot];
	if (number.kind == NUMBER_FLOAT) {
		add_float(sum, value);
		return;
	}
	high = value < 0 && number.kind == NUMBER_UNSIGNED;
	if (__builtin_add_overflow((int64_t)add_to((uint64_t *)&sum->low, value, is_common), value, &low))
		high += value < 0 ? -1 : 1;
	if (__builtin_expect(high, 0))
		add_to((uint64_t *)&sum->high, high, is_common);
}

/* `earlier` is the number of the group's calls before this one. Returns false if there is no room. */
static ALWAYS_INLINE bool add_to_spread(struct room room, struct shared_spread *spread, uint64_t earlier,
					uint64_t value, bool is_signed, bool is_common)
{
	uint64_t ordered = is_signed ? value ^ TOP_BIT : value;
	size_t bucket =
		is_signed && value & TOP_BIT ? SPREAD_NEGATIVE + bucket_of_number(-value) : bucket_of_number(value);
	word_offset *octaves;
	struct octave *octave;

	add_to(&spread->total, value, is_common);
	raise_to(&spread->max, ordered, is_common);
	raise_to(&spread->inverted_min, ~ordered, is_common);
	if (earlier < SPREAD_FIRST) {
		STORE(spread->first[earlier], bucket + 1);
		return true;
	}
	octaves = object_at(room, &spread->octaves, SPREAD_BUCKETS / HISTOGRAM_STEPS * sizeof *octaves, is_common);
	octave = octaves ? object_at(room, &octaves[bucket / HISTOGRAM_STEPS], sizeof *octave, is_common) : NULL;
	if (octave)
		add_to(&octave->buckets[bucket % HISTOGRAM_STEPS], 1, is_common);
	return octave;
}

/* Returns the number of its calls. */
static ALWAYS_INLINE uint64_t measure(struct lane *lane, const struct point *point, struct shared_group *group,
				      struct group_addition addition, bool is_common)
{
	const struct question *question = point->question;
	struct room room = {&point->collector->link, lane};
	struct shared_spread *spread = (void *)((char *)group + group_spread_at(question, group->key_words));
	uint64_t earlier = add_to(&group->calls, 1, is_common);
	struct kept_number hist = question->hist;

	if (question->sum.kind)
		add_to_sum((void *)((char *)group + group_sum_at(group->key_words)), question->sum, addition.saved,
			   is_common);
	if ((question->times_groups || (hist.kind && addition.saved->present >> hist.slot & 1)) &&
	    !add_to_spread(room, spread, earlier, hist.kind ? addition.saved->values[hist.slot] : addition.ticks,
			   hist.kind == NUMBER_SIGNED, is_common))
		count_dropped(point->collector);
	return earlier + 1;
}

void own_group_measure(struct lane *lane, const struct point *point, struct shared_group *group,
		       struct group_addition addition)
{
	measure(lane, point, group, addition, false);
}

static bool is_full(const struct group_table *table)
{
	return LOAD(table->keys) >= GROUP_KEYS_MAX || LOAD(table->bytes) >= GROUP_BYTES_MAX;
}

static word_offset new_group(struct room room, const struct group_key *key, size_t size)
{
	word_offset offset = take_words(room, size);
	struct shared_group *group = link_word(room.link, offset);

	if (offset) {
		group->key_words = key->count;
		memcpy(group->key, key->words, key->count * sizeof *key->words);
	}
	return offset;
}

/* Returns NULL if the key is new and there is no room. */
static struct shared_group *find_or_add(struct room room, struct group_table *table, const struct group_key *key,
					size_t size)
{
	word_offset *place = &table->roots[key->hash >> (64 - GROUP_ROOT_BITS)], added = 0;

	for (uint64_t bits = key->hash << GROUP_ROOT_BITS;; bits <<= GROUP_BRANCH_BITS) {
		word_offset offset = LOAD(*place);
		struct shared_group *group;

		if (!offset && !added && (key->words[0] & KEY_UNGROUPED || !is_full(table)))
			added = new_group(room, key, size);
		if (!offset && added && SWAP_IF(*place, &offset, added)) {
			ADD(table->keys, 1);
			ADD(table->bytes, size);
			return link_word(room.link, added);
		}
		group = reach(room.link, offset, true);
		if (!group || group_has_key(group, key))
			return group;
		place = &group->branches[bits >> (64 - GROUP_BRANCH_BITS)];
	}
}

/* No process owns it for sure, so `probe` reads it for as long as the channel is in use. */
static shared_offset claim_common_lane(struct collector *collector)
{
	struct writer writer = {0};

	if (!writer_claim(&writer, collector))
		return 0;
	STORE(writer.lane->state, LANE_OWNER_UNSURE);
	return ((char *)writer.lane - (char *)collector->link.header) / SHARED_UNIT;
}

/* Where each process has a report of its own, it has a table of its own too, in the lane of one of its threads. */
static struct group_table *common_table(struct collector *collector, struct lane *own)
{
	struct link *link = &collector->link;
	bool each_process = link->settings.each_process;
	shared_offset *place =
		each_process ? &process_state->common_lanes[collector->index] : &link->header->common_lane;
	const size_t words = SHARED_UNIT / sizeof(uint64_t);
	struct lane *lane;

	if (!LOAD(*place))
		SWAP_IF(*place, &(shared_offset){0},
			each_process ? ((char *)own - (char *)link->header) / SHARED_UNIT
				     : claim_common_lane(collector));
	lane = reach(link, LOAD(*place) * words, true);
	if (lane && !LOAD(lane->common_groups))
		SWAP_IF(lane->common_groups, &(shared_offset){0}, link_take(link, sizeof(struct group_table)));
	return lane ? reach(link, LOAD(lane->common_groups) * words, true) : NULL;
}

static void copy_for_thread(struct room room, struct group_table *common, const struct question *question,
			    const struct group_key *key)
{
	size_t size = group_size(question, key->count);
	size_t cost = size + (question_has_spread(question) ? SPREAD_BYTES_USUAL : 0);
	struct group_table *own;

	if (LOAD(common->copied_bytes) >= COPIED_BYTES_MAX)
		return;
	if (!room.lane->own_groups) {
		STORE(room.lane->own_groups, link_take(room.link, sizeof *own));
		cost += sizeof *own;
	}
	own = link_at(room.link, room.lane->own_groups);
	if (room.lane->own_groups && own->copied_bytes < OWN_BYTES_MAX && find_or_add(room, own, key, size)) {
		own->copied_bytes += cost;
		ADD(common->copied_bytes, cost);
	}
}

void common_group_add(struct lane *lane, const struct point *point, struct group_key key,
		      struct group_addition addition)
{
	const struct question *question = point->question;
	struct room room = {&point->collector->link, lane};
	struct group_table *common = common_table(point->collector, lane);
	struct shared_group *group = common ? find_or_add(room, common, &key, group_size(question, key.count)) : NULL;

	if (!group && common) {
		key.words[0] = key_head(point) | KEY_UNGROUPED;
		key = key_of(key.words, 1, 0);
		group = own_group(room.link, lane, &key);
		if (group) {
			own_group_measure(lane, point, group, addition);
			return;
		}
		group = find_or_add(room, common, &key, group_size(question, key.count));
	}
	if (!group)
		count_dropped(point->collector);
	else if (measure(lane, point, group, addition, true) % CALLS_PER_COPY == 0)
		copy_for_thread(room, common, question, &key);
}
