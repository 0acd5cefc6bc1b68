/* A piece may be read before an earlier one, whose ring had its turn too soon. A round later, that one is there too. */
#include "formats/recording/goroutine_lanes.h"

#include "formats/recording/recording.h"

#define BATCH_BYTES (BLOCK_BYTES_MAX / 4)

/* Its differences start from 0. */
struct piece {
	uint64_t key; /* of the program, the process and the goroutine */
	uint64_t goroutine, number;
	size_t start, size; /* among the events */
	int64_t opened;	    /* calls, less those that ended */
	uint64_t ticks, sp; /* of its last event */
	uint32_t pid;
	bool has_waited;
	char name[RECORD_NAME_MAX + 1];
};

/* A value of goroutine_lanes.lanes. */
union open_lane {
	struct {
		uint32_t number; /* plus 1 */
		int32_t depth;
	};
	uint64_t word;
};

static void put_event(struct out *out, uint64_t first, uint64_t second, uint64_t third)
{
	char event[RECORD_EVENT_MAX];

	out_bytes(out, event, record_event_write(event, first, second, third));
}

static struct piece *start_piece(struct goroutine_lanes *lanes, const struct ring_position *position, uint64_t program)
{
	struct piece *piece = VEC_PUSH(&lanes->pieces, struct piece);
	uint64_t identity[] = {program, position->pid, position->goroutine};

	lanes->failed |= !piece;
	if (!piece)
		return NULL;
	*piece = (struct piece){hash_bytes(HASH_SEED, identity, sizeof identity) | 1, position->goroutine,
				position->piece, lanes->events.text.size, .pid = position->pid};
	memcpy(piece->name, position->name, sizeof piece->name);
	if (position->awaits_event)
		piece->opened--;
	else
		put_event(&lanes->events, RECORD_STACK, 0, 0);
	return piece;
}

/* The position has taken the event in. */
static void add_to_piece(struct out *out, struct piece *piece, const struct ring_position *position,
			 const uint64_t numbers[3], const uint8_t *end)
{
	if (numbers[0] == RECORD_MARK) {
		put_event(out, RECORD_MARK, numbers[1], zigzag(position->ticks - piece->ticks));
		piece->ticks = position->ticks;
	} else if ((numbers[0] & 3) != RECORD_THREAD) {
		put_event(out, numbers[0], zigzag(position->ticks - piece->ticks), zigzag(position->sp - piece->sp));
		piece->ticks = position->ticks;
		piece->sp = position->sp;
		piece->opened += (numbers[0] & 3) == RECORD_ENTRY ? 1 : -1;
	} else {
		put_event(out, numbers[0], numbers[1], numbers[2]);
		if (numbers[0] == RECORD_VALUES)
			out_bytes(out, end - numbers[2], numbers[2]);
	}
	piece->size = out->text.size - piece->start;
}

static void advance(struct ring_position *position, const uint64_t numbers[3], const uint8_t *end)
{
	if (numbers[0] == RECORD_THREAD) {
		*position = (struct ring_position){.pid = numbers[1]};
	} else if (numbers[0] == RECORD_STACK) {
		position->goroutine = numbers[2] ? numbers[1] : 0;
		position->piece = numbers[2];
		position->ticks = position->sp = 0;
		position->awaits_event = false;
	} else if (numbers[0] == RECORD_NAME) {
		memset(position->name, 0, sizeof position->name);
		memcpy(position->name, end - numbers[2], MIN(numbers[2], RECORD_NAME_MAX));
	} else if (numbers[0] == RECORD_MARK) {
		position->ticks += unzigzag(numbers[2]);
	} else if ((numbers[0] & 3) != RECORD_THREAD) {
		position->ticks += unzigzag(numbers[1]);
		position->sp += unzigzag(numbers[2]);
	}
}

/* Values whose event is still to come start its piece, and count as a call so that the goroutine keeps its lane. */
static struct piece *take_event(struct goroutine_lanes *lanes, struct piece *piece, struct ring_position *position,
				uint64_t program, const uint64_t numbers[3], const uint8_t *end, bool is_last)
{
	bool is_parted = is_last && numbers[0] == RECORD_VALUES;

	if (!piece || is_parted)
		piece = start_piece(lanes, position, program);
	position->awaits_event = is_parted;
	if (!piece)
		return NULL;
	add_to_piece(&lanes->events, piece, position, numbers, end);
	piece->opened += is_parted;
	return piece->size > BATCH_BYTES && numbers[0] != RECORD_VALUES ? NULL : piece;
}

void goroutine_lanes_take(struct goroutine_lanes *lanes, struct ring_position *position, uint64_t program,
			  struct vec *events)
{
	const uint8_t *at = events->data, *end = at + events->size;
	struct piece *piece = NULL;
	uint64_t numbers[3];

	events->size = 0;
	for (const uint8_t *event = at; record_event_read(&at, end, numbers); event = at) {
		advance(position, numbers, at);
		if (!position->goroutine || numbers[0] == RECORD_NAME) {
			memmove((uint8_t *)events->data + events->size, event, at - event);
			events->size += at - event;
		} else if (numbers[0] == RECORD_STACK) {
			piece = NULL;
		} else {
			piece = take_event(lanes, piece, position, program, numbers, at, at == end);
		}
	}
	lanes->failed |= lanes->events.error;
}

static int by_goroutine(const void *a, const void *b)
{
	const struct piece *one = a, *other = b;

	if (one->goroutine != other->goroutine)
		return COMPARE(one->goroutine, other->goroutine);
	return one->key != other->key ? COMPARE(one->key, other->key) : COMPARE(one->number, other->number);
}

struct giving {
	struct goroutine_lanes *lanes;
	const struct lane_supply *supply;
	struct out shared, own; /* events that are still to be put */
};

static void flush(struct giving *giving, struct out *batch, uint32_t lane)
{
	giving->lanes->failed |= batch->error;
	if (batch->text.size && !batch->error)
		giving->supply->put(giving->supply->context, lane - 1, batch->text.data, batch->text.size);
	batch->text.size = 0;
}

/* A goroutine has a lane of its own only from one round to another in which it is in a call. */
static void give_goroutine(struct giving *giving, const struct piece *first, const struct piece *end)
{
	struct goroutine_lanes *lanes = giving->lanes;
	const struct lane_supply *supply = giving->supply;
	union open_lane lane = {.word = hash_map_remove(&lanes->lanes, first->key)};
	bool is_new = !lane.number;
	int64_t depth = lane.depth;
	struct out *batch;
	uint64_t *kept;

	for (const struct piece *piece = first; piece < end; piece++)
		depth += piece->opened;
	lane.depth = (int32_t)MIN(MAX(depth, 0), INT32_MAX);
	if (lanes->has_late_entries && lanes->lanes.count < RECORDING_LANES / 4)
		lane.depth = 1;
	batch = is_new && !lane.depth ? &giving->shared : &giving->own;
	if (batch == &giving->shared && !lanes->shared_lane)
		lanes->shared_lane = supply->open(supply->context) + 1;
	if (is_new) {
		lane.number = lane.depth ? supply->open(supply->context) + 1 : lanes->shared_lane;
		put_event(batch, RECORD_GOROUTINE, first->pid, first->goroutine);
		put_event(batch, RECORD_NAME, 0, strlen(first->name));
		out_text(batch, first->name);
	}
	for (const struct piece *piece = first; piece < end; piece++) {
		out_bytes(batch, (const char *)lanes->events.text.data + piece->start, piece->size);
		if (batch->text.size > BATCH_BYTES || (batch == &giving->own && piece + 1 == end))
			flush(giving, batch, lane.number);
	}
	kept = lane.depth ? hash_map_put(&lanes->lanes, first->key) : NULL;
	if (kept)
		*kept = lane.word;
	else if (batch == &giving->own)
		supply->close(supply->context, lane.number - 1);
}

void goroutine_lanes_give(struct goroutine_lanes *lanes, bool is_last, const struct lane_supply *supply)
{
	struct giving giving = {lanes, supply};
	struct piece *pieces, *kept, *last;
	struct out events = {0};

	lanes->failed |= lanes->pieces.size && !vec_sort(&lanes->pieces, sizeof *pieces, by_goroutine);
	if (!lanes->pieces.size || lanes->failed)
		return;
	kept = pieces = lanes->pieces.data;
	last = pieces + VEC_COUNT(&lanes->pieces, struct piece);
	for (struct piece *first = pieces, *end, *ready; first < last; first = end) {
		for (ready = end = first; end < last && end->key == first->key; end++)
			ready = is_last || end->has_waited ? end + 1 : ready;
		if (ready > first)
			give_goroutine(&giving, first, ready);
		for (; ready < end; ready++, kept++) {
			out_bytes(&events, (const char *)lanes->events.text.data + ready->start, ready->size);
			*kept = *ready;
			kept->start = events.text.size - kept->size;
			kept->has_waited = true;
		}
	}
	flush(&giving, &giving.shared, lanes->shared_lane);
	lanes->pieces.size = (kept - pieces) * sizeof *pieces;
	lanes->failed |= events.error;
	vec_free(&lanes->events.text);
	lanes->events = events;
	vec_free(&giving.shared.text);
	vec_free(&giving.own.text);
}

void goroutine_lanes_free(struct goroutine_lanes *lanes)
{
	vec_free(&lanes->pieces);
	vec_free(&lanes->events.text);
	hash_map_free(&lanes->lanes);
}
