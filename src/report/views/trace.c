#include "report/views/trace.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "report/named_stacks.h"
#include "report/views/trace_line.h"

#define OPEN_BYTES_MAX (32 << 20) /* for a lane; a call whose end is not seen stays open for good */

#define INDENT_MAX 32

struct line {
	uint64_t ticks;
	size_t at, size;
	bool is_call;
};

/*
 * The calls of a thread, or of a goroutine. A goroutine's events lie in the lanes of all the threads that it has run
 * on, so an exit may be read before its entry.
 */
struct flow {
	struct vec *open;
	struct goroutine_calls *goroutine; /* or NULL */
};

struct goroutine_calls {
	const struct channel *channel;
	struct process_id process;
	uint64_t id;
	struct vec open, early_exits;
};

static void add_line(struct reporter *reporter, struct traced_call call)
{
	struct out text = {.text = reporter->line_text};
	struct line line = {call.exit ? call.exit->ticks : call.entry->ticks, text.text.size, .is_call = !call.goes_on};

	/* Whether it would have passed a filter on its result is not known. */
	if (reporter->has_enough ||
	    (!call.exit && catalog_question(reporter->catalog, call.entry->question)->question->decides_at_return))
		return;
	print_traced_call(reporter, &text, &call);
	reporter->line_text = text.text;
	line.size = text.text.size - line.at;
	if (text.error || !vec_append(&reporter->lines, &line, sizeof line)) {
		reporter->line_text.size = line.at;
		reporter->dropped++;
	}
}

/* Each open entry is followed by its size, so that the newest can be found first. */
static struct trace_event *entry_before(const struct vec *open, size_t end)
{
	return (struct trace_event *)((char *)open->data + end - 8 - *(uint64_t *)((char *)open->data + end - 8));
}

static bool shows_nesting(const struct reporter *reporter)
{
	return reporter->options->from.text && reporter->options->format == FORMAT_TEXT;
}

/* How many calls are open below this end of the list. */
static unsigned depth_at(const struct reporter *reporter, const struct vec *open, size_t end)
{
	unsigned depth = 0;

	for (; shows_nesting(reporter) && end && depth < INDENT_MAX; end -= entry_before(open, end)->size + 8)
		depth++;
	return depth;
}

static void show_call(struct reporter *reporter, const struct flow *flow, struct traced_call call)
{
	call.goroutine = flow->goroutine ? flow->goroutine->id : 0;
	if (!call.exit || call.exit->kind != TRACE_FILTERED)
		add_line(reporter, call);
}

/* A call's line comes at its return, so one that has calls inside it gets a line ahead of theirs too. */
static void show_enclosing_call(struct reporter *reporter, const struct flow *flow)
{
	const struct vec *open = flow->open;
	struct trace_event *entry = shows_nesting(reporter) && open->size ? entry_before(open, open->size) : NULL;

	if (!entry || entry->is_announced)
		return;
	entry->is_announced = true;
	show_call(reporter, flow,
		  (struct traced_call){entry, NULL, depth_at(reporter, open, open->size - entry->size - 8), true});
}

static void give_up_open(struct reporter *reporter, const struct flow *flow)
{
	for (size_t end = flow->open->size; end; end -= entry_before(flow->open, end)->size + 8)
		show_call(reporter, flow, (struct traced_call){entry_before(flow->open, end)});
	vec_free(flow->open);
}

/* Where the event of a call ends in a list, or 0. */
static size_t find_call(const struct vec *list, uint32_t call)
{
	size_t end = list->size;

	while (end && entry_before(list, end)->call != call)
		end -= entry_before(list, end)->size + 8;
	return end;
}

static void take_out(struct vec *list, size_t end)
{
	struct trace_event *event = entry_before(list, end);
	size_t size = event->size + 8;

	memmove(event, (char *)event + size, list->size - end);
	list->size -= size;
}

static void keep_event(struct reporter *reporter, struct vec *list, const struct trace_event *event)
{
	uint64_t size = event->size;
	char *room = list->size <= OPEN_BYTES_MAX ? vec_grow(list, size + sizeof size) : NULL;

	if (room)
		memcpy(mempcpy(room, event, size), &size, sizeof size);
	reporter->dropped += !room;
}

static void close_call(struct reporter *reporter, const struct flow *flow, const struct trace_event *exit)
{
	size_t end = find_call(flow->open, exit->call);
	const struct trace_event *entry = end ? entry_before(flow->open, end) : NULL;

	if (entry) {
		show_call(reporter, flow,
			  (struct traced_call){entry, exit, depth_at(reporter, flow->open, end - entry->size - 8)});
		take_out(flow->open, end);
	} else if (flow->goroutine) {
		keep_event(reporter, &flow->goroutine->early_exits, exit);
	} else {
		reporter->dropped += exit->kind != TRACE_FILTERED;
	}
}

static void open_call(struct reporter *reporter, const struct flow *flow, const struct trace_event *entry)
{
	struct vec *early = flow->goroutine ? &flow->goroutine->early_exits : NULL;
	size_t end = early ? find_call(early, entry->call) : 0;

	if (flow->open->size > OPEN_BYTES_MAX)
		give_up_open(reporter, flow);
	keep_event(reporter, flow->open, entry);
	if (end && find_call(flow->open, entry->call)) {
		close_call(reporter, flow, entry_before(early, end));
		take_out(early, end);
	}
}

/* Returns NULL at the end, and for what is no event. */
static ALWAYS_INLINE struct trace_event *event_at(const struct reporter *reporter, size_t at)
{
	struct trace_event *event = (struct trace_event *)((char *)reporter->taken.data + at);
	size_t left = reporter->taken.size - at;

	return left >= sizeof *event && event->size >= sizeof *event && event->size <= left && !(event->size % 8)
		       ? event
		       : NULL;
}

/* The id that ends an event, which then no longer has it. */
static ALWAYS_INLINE uint64_t take_goroutine(struct trace_event *event)
{
	if (!event->has_goroutine || event->size == sizeof *event)
		return 0;
	event->size -= sizeof(uint64_t);
	return *(const uint64_t *)((const char *)event + event->size);
}

/* Most calls have none inside them, and need not be kept open. Returns the size of the exit, if it took that too. */
static size_t take_entry(struct reporter *reporter, const struct flow *flow, const struct trace_event *entry,
			 const struct trace_event *next)
{
	bool ends_next = entry->kind == TRACE_ENTRY && next && next->kind > TRACE_ENTRY_ONLY &&
			 next->call == entry->call && !flow->goroutine && !next->has_goroutine;

	show_enclosing_call(reporter, flow);
	if (entry->kind == TRACE_ENTRY && !ends_next)
		open_call(reporter, flow, entry);
	else
		show_call(reporter, flow,
			  (struct traced_call){entry, ends_next ? next : NULL,
					       depth_at(reporter, flow->open, flow->open->size)});
	return ends_next ? next->size : 0;
}

/* Returns NULL if memory is out. */
static struct goroutine_calls *goroutine_calls_of(struct reporter *reporter, const struct lane_reader *reader,
						  uint64_t id)
{
	const uint64_t words[] = {(uintptr_t)reader->channel, reader->owner.namespace, reader->owner.pid, id};
	uint64_t *place = hash_map_put(&reporter->goroutines, hash_bytes(HASH_SEED, words, sizeof words) | 1);
	struct goroutine_calls *calls = place && !*place ? malloc(sizeof *calls) : NULL;

	if (calls) {
		*calls = (struct goroutine_calls){reader->channel, reader->owner, id};
		*place = (uintptr_t)calls;
	}
	return place ? (struct goroutine_calls *)*place : NULL;
}

static void trace_take(struct reporter *reporter, struct lane_reader *reader)
{
	struct goroutine_calls *last = NULL;

	for (size_t at = 0; at < reporter->taken.size;) {
		struct trace_event *event = event_at(reporter, at);
		struct flow flow = {&reader->open};
		uint64_t id;

		if (!event || event->function >= LOAD(reporter->catalog->function_count) ||
		    !catalog_question(reporter->catalog, event->question)) {
			reporter->dropped++;
			return;
		}
		at += event->size;
		id = take_goroutine(event);
		if (id && (!last || last->id != id))
			last = goroutine_calls_of(reporter, reader, id);
		if (id && last)
			flow = (struct flow){&last->open, last};
		event->stack = event->stack ? named_stack_of_id(reporter, reader->channel, event->stack) : 0;
		if (event->kind <= TRACE_ENTRY_ONLY)
			at += take_entry(reporter, &flow, event, event_at(reporter, at));
		else
			close_call(reporter, &flow, event);
	}
}

static bool has_ended(const struct reporter *reporter, const struct goroutine_calls *calls)
{
	VEC_EACH(&reporter->ended_lanes, const struct lane_reader, reader)
		if (reader->channel == calls->channel && same_process(reader->owner, calls->process))
			return true;
	return false;
}

static void end_goroutine(struct reporter *reporter, struct goroutine_calls *calls)
{
	const struct vec *early = &calls->early_exits;

	for (size_t end = early->size; end; end -= entry_before(early, end)->size + 8)
		reporter->dropped += entry_before(early, end)->kind != TRACE_FILTERED;
	give_up_open(reporter, &(struct flow){&calls->open, calls});
	vec_free(&calls->early_exits);
	free(calls);
}

/* Once one lane of a process has ended, all of them have been read by the end of the round. */
static void sweep_goroutines(struct reporter *reporter, bool ends_all)
{
	struct hash_map kept = {0};

	VEC_EACH(&reporter->goroutines.entries, const struct hash_map_entry, entry) {
		struct goroutine_calls *calls = entry->key ? (struct goroutine_calls *)entry->value : NULL;
		bool stays = calls && !ends_all && (calls->open.size || calls->early_exits.size) &&
			     !has_ended(reporter, calls);
		uint64_t *place = stays ? hash_map_put(&kept, entry->key) : NULL;

		if (place)
			*place = entry->value;
		else if (calls)
			end_goroutine(reporter, calls);
	}
	hash_map_free(&reporter->goroutines);
	reporter->goroutines = kept;
	vec_free(&reporter->ended_lanes);
}

static int by_time(const void *a, const void *b)
{
	return COMPARE(((const struct line *)a)->ticks, ((const struct line *)b)->ticks);
}

static bool are_in_order(const struct vec *lines)
{
	for (size_t i = 1; i < VEC_COUNT(lines, struct line); i++)
		if (VEC_AT(lines, struct line, i)->ticks < VEC_AT(lines, struct line, i - 1)->ticks)
			return false;
	return true;
}

static void sort_and_count_lines(struct reporter *reporter)
{
	vec_sort(&reporter->lines, sizeof(struct line), by_time);
	VEC_EACH(&reporter->lines, const struct line, line) {
		if (reporter->has_enough)
			break;
		reporter->calls_shown += line->is_call;
		reporter->has_enough = reporter->options->calls && reporter->calls_shown == reporter->options->calls;
		out_bytes(&reporter->out, (char *)reporter->line_text.data + line->at, line->size);
		out_flush_if_full(&reporter->out);
	}
	out_flush(&reporter->out);
}

static void print_lines(struct reporter *reporter)
{
	sweep_goroutines(reporter, false);
	if (!reporter->lines.size)
		return;
	if (reporter->options->calls || !are_in_order(&reporter->lines)) {
		sort_and_count_lines(reporter);
	} else {
		out_flush(&reporter->out);
		out_write(&reporter->out, reporter->line_text.data, reporter->line_text.size);
	}
	reporter->dropped += reporter->out.error ? VEC_COUNT(&reporter->lines, struct line) : 0;
	reporter->lines.size = reporter->line_text.size = 0;
}

static void end_lane(struct reporter *reporter, struct lane_reader *reader)
{
	give_up_open(reporter, &(struct flow){&reader->open});
	reporter->dropped += !vec_append(&reporter->ended_lanes, reader, sizeof *reader);
}

static void release(struct reporter *reporter)
{
	reporter->has_enough = true;
	sweep_goroutines(reporter, true);
}

const struct view trace_view = {
	.take = trace_take,
	.end_round = print_lines,
	.end_lane = end_lane,
	.release = release,
	.lists_skipped = "latency --format json",
};
