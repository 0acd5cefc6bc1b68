/* A call is written when it ends, so memory does not grow with the recording. --top holds the longest back. */
#include "report/recording/chrome_trace.h"

#include <inttypes.h>
#include <stdlib.h>

#include "report/recording/call_rows.h"

#define CALLS_FOR_A_BROWSER 2000000 /* about 200 MB */
#define NUMBERS_ROOM 128
#define GOROUTINE_TIDS 10000000 /* and up, where no thread has its own */

struct span {
	size_t at, size;
};

struct long_call {
	uint64_t ticks;
	char *text;
	size_t size;
};

struct chrome_trace {
	uint64_t calls; /* that were selected */
	bool has_event;
	struct out names;	  /* the escaped members "cat" and "name" of each function that was shown */
	struct vec name_spans;	  /* by function */
	struct hash_map is_named; /* by pid, plus 1 */
	struct vec longest;	  /* a heap of struct long_call, with the shortest first */
	struct out held;
};

static void begin(struct reading *reading)
{
	out_text(&reading->out, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
}

static void begin_event(struct reading *reading)
{
	struct chrome_trace *trace = reading->state;

	out_flush_if_full(&reading->out);
	out_text(&reading->out, trace->has_event ? ",\n" : "\n");
	trace->has_event = true;
}

static uint64_t track_of(const struct recorded_thread *thread)
{
	return thread->goroutine ? GOROUTINE_TIDS + thread->goroutine : thread->tid;
}

static void print_name(struct reading *reading, const struct recorded_thread *thread, const char *of, const char *name)
{
	begin_event(reading);
	out_printf(&reading->out,
		   "{\"ph\":\"M\",\"pid\":%u,\"tid\":%" PRIu64 ",\"name\":\"%s_name\",\"args\":{\"name\":\"",
		   thread->pid, track_of(thread), of);
	out_name(&reading->out, AS_JSON, name);
	out_text(&reading->out, "\"}}");
}

/* A process has the name of its first thread. Until that one is seen, another's stands in. A later name wins. */
static void announce(struct reading *reading, struct recorded_thread *thread)
{
	struct chrome_trace *trace = reading->state;
	uint64_t *is_named = hash_map_put(&trace->is_named, (uint64_t)thread->pid + 1);
	char goroutine[NUMBERS_ROOM];

	thread->is_announced = true;
	if ((is_named && !(*is_named)++) || thread->pid == thread->tid)
		print_name(reading, thread, "process", thread->name);
	snprintf(goroutine, sizeof goroutine, "goroutine %" PRIu64, thread->goroutine);
	print_name(reading, thread, "thread", thread->goroutine ? goroutine : thread->name);
}

static void print_function(struct reading *reading, uint32_t index, struct out *out)
{
	struct chrome_trace *trace = reading->state;
	size_t needed = (index + 1) * sizeof(struct span);
	struct span *span;

	if (needed > trace->name_spans.size && !vec_grow(&trace->name_spans, needed - trace->name_spans.size)) {
		out->error = ENOMEM;
		return;
	}
	span = VEC_AT(&trace->name_spans, struct span, index);
	if (!span->size) {
		const struct recorded_function *function = recording_function(&reading->recording, index);

		span->at = trace->names.text.size;
		out_text(&trace->names, ",\"cat\":\"");
		out_name(&trace->names, AS_JSON, function->module);
		out_text(&trace->names, "\",\"name\":\"");
		out_name(&trace->names, AS_JSON, function->name);
		out_text(&trace->names, "\"");
		span->size = trace->names.text.size - span->at;
	}
	out_bytes(out, (char *)trace->names.text.data + span->at, span->size);
}

/* These write backwards from `end`, and return the new start. */
static ALWAYS_INLINE char *prepend_text(char *end, const char *text)
{
	return memcpy(end - strlen(text), text, strlen(text)); /* NOLINT(bugprone-not-null-terminated-result) */
}

static char *prepend_number(char *end, uint64_t number)
{
	do
		*--end = (char)('0' + number % 10);
	while (number /= 10);
	return end;
}

static char *prepend_microseconds(char *end, uint64_t ns)
{
	char *point = prepend_number(end, 1000 + ns % 1000);

	*point = '.';
	return prepend_number(point, ns / 1000);
}

static void print_arguments(struct reading *reading, const struct recorded_call *call, struct out *out)
{
	bool any;

	out_text(out, ",\"args\":{");
	any = print_call_values(reading, call, out, true);
	if (call->is_unfinished)
		out_text(out, any ? ",\"unfinished\":true" : "\"unfinished\":true");
	if (call->is_clipped)
		out_text(out, any || call->is_unfinished ? ",\"clipped\":true" : "\"clipped\":true");
	out_text(out, "}");
}

static void print_call(struct reading *reading, const struct recorded_thread *thread, const struct recorded_call *call,
		       uint64_t ticks, struct out *out)
{
	uint64_t start = reading_ns(reading, call->start), stop = reading_ns(reading, call->start + ticks);
	char room[NUMBERS_ROOM], *end = room + sizeof room, *at = end;

	if (!call->is_mark)
		at = prepend_text(prepend_microseconds(at, stop - start), ",\"dur\":");
	at = prepend_text(prepend_microseconds(at, start), ",\"ts\":");
	at = prepend_text(prepend_number(at, track_of(thread)), ",\"tid\":");
	at = prepend_number(at, thread->pid);
	at = call->is_mark ? prepend_text(at, "{\"ph\":\"i\",\"s\":\"t\",\"pid\":")
			   : prepend_text(at, "{\"ph\":\"X\",\"pid\":");
	out_bytes(out, at, end - at);
	print_function(reading, call->function, out);
	if (call->values[0] || call->values[1] || call->is_unfinished || call->is_clipped)
		print_arguments(reading, call, out);
	out_text(out, "}");
}

static void add_to_heap(struct long_call *heap, size_t at, struct long_call call)
{
	for (; at && heap[(at - 1) / 2].ticks > call.ticks; at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = call;
}

static void replace_shortest(struct long_call *heap, size_t count, struct long_call call)
{
	size_t at = 0;

	free(heap->text);
	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && heap[child + 1].ticks < heap[child].ticks;
		if (heap[child].ticks >= call.ticks)
			break;
		heap[at] = heap[child];
	}
	heap[at] = call;
}

static void hold_if_long(struct reading *reading, const struct recorded_thread *thread,
			 const struct recorded_call *call, uint64_t ticks)
{
	struct chrome_trace *trace = reading->state;
	size_t count = VEC_COUNT(&trace->longest, struct long_call);
	bool is_full = count == reading->options->top;
	struct long_call held = {ticks};

	if (is_full && ticks <= VEC_AT(&trace->longest, struct long_call, 0)->ticks)
		return;
	trace->held.text.size = 0;
	print_call(reading, thread, call, ticks, &trace->held);
	held.size = trace->held.text.size;
	held.text = trace->held.error ? NULL : malloc(held.size);
	if (!held.text || (!is_full && !VEC_PUSH(&trace->longest, struct long_call))) {
		free(held.text);
		reading->out.error = ENOMEM;
		return;
	}
	memcpy(held.text, trace->held.text.data, held.size);
	if (is_full)
		replace_shortest(trace->longest.data, count, held);
	else
		add_to_heap(trace->longest.data, count, held);
}

static void add_call(void *context, struct recorded_thread *thread, const struct recorded_call *call, uint64_t ticks)
{
	struct reading *reading = context;
	struct chrome_trace *trace = reading->state;

	trace->calls++;
	if (!thread->is_announced && (*thread->name || thread->goroutine))
		announce(reading, thread);
	if (reading->options->top_given) {
		hold_if_long(reading, thread, call, ticks);
		return;
	}
	begin_event(reading);
	print_call(reading, thread, call, ticks, &reading->out);
}

static void finish(struct reading *reading)
{
	struct chrome_trace *trace = reading->state;
	uint64_t shown = reading->options->top_given ? VEC_COUNT(&trace->longest, struct long_call) : trace->calls;

	VEC_EACH(&trace->longest, const struct long_call, call) {
		begin_event(reading);
		out_bytes(&reading->out, call->text, call->size);
		free(call->text);
	}
	out_text(&reading->out, "\n]}\n");
	reading->out.error = reading->out.error ?: trace->names.error;
	if (shown < trace->calls)
		out_printf(&reading->notes, "probe: --top leaves out %" PRIu64 " of the calls\n", trace->calls - shown);
	if (shown > CALLS_FOR_A_BROWSER)
		out_printf(&reading->notes,
			   "probe: a browser may not open a trace of %" PRIu64
			   " calls; --top, --min-duration, --exclude, --since and --before select fewer\n",
			   shown);
	vec_free(&trace->names.text);
	vec_free(&trace->name_spans);
	hash_map_free(&trace->is_named);
	vec_free(&trace->longest);
	vec_free(&trace->held.text);
}

const struct reading_format chrome_trace_format = {
	.visitors = {.left = add_call, .needs_values = true},
	.state_size = sizeof(struct chrome_trace),
	.begin = begin,
	.finish = finish,
};
