/* Pairs each call's entry with its exit, and prints one line for it. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "report/events.h"
#include "report/reporter.h"

#define OPEN_BYTES_MAX (32 << 20) /* for a lane; calls that were left by longjmp stay open for good */
#define JSON_INTEGER_MAX (INT64_C(1) << 53)

struct line {
	uint64_t ticks;
	size_t at, size;
};

struct call {
	const struct trace_event *entry, *exit; /* there may be no exit */
	const struct spec *spec;
	bool json;
};

static const struct trace_value *find_value(const struct trace_event *event, size_t field)
{
	for (size_t at = sizeof *event; event && at + sizeof(struct trace_value) <= event->size;) {
		const struct trace_value *value = (const struct trace_value *)((const char *)event + at);

		at += sizeof *value + align_up(value->size, 8);
		if (value->field == field && at <= event->size)
			return value;
	}
	return NULL;
}

static const struct trace_value *value_of(const struct call *call, size_t field)
{
	const struct trace_value *late = find_value(call->exit, field);

	return late ? late : find_value(call->entry, field);
}

static void print_float(struct out *out, const struct field *field, uint64_t bits, bool json)
{
	double value = (double)field_number(field, bits), again = NAN;
	char text[40];

	/* The fewest digits that give the same number back. */
	for (int digits = 6; digits <= 17 && (field->size == 4 ? (float)again != (float)value : again != value);
	     digits++) {
		snprintf(text, sizeof text, "%.*g", digits, value);
		again = strtod(text, NULL);
	}
	if (strchr(text, ','))
		*strchr(text, ',') = '.';
	out_printf(out, json && !isfinite(value) ? "\"%s\"" : "%s", text);
}

static void print_value(struct out *out, const struct field *field, const struct trace_value *value, bool json)
{
	uint64_t integer = field_integer(field, value->bits);
	bool is_signed = field->kind <= KIND_SIGNED;
	bool large = is_signed ? (int64_t)integer > JSON_INTEGER_MAX || (int64_t)integer < -JSON_INTEGER_MAX
			       : integer > JSON_INTEGER_MAX;
	const char *quote = json ? "\"" : "";

	if (value->status == VALUE_BAD) {
		out_printf(out, "%s<bad pointer 0x%" PRIx64 ">%s", quote, value->bits, quote);
	} else if (field->kind == KIND_FLOAT) {
		print_float(out, field, value->bits, json);
	} else if (field->kind >= KIND_STRING && !value->bits) {
		out_printf(out, json ? "null" : "NULL");
	} else if (field->kind >= KIND_STRING) {
		out_printf(out, "\"");
		out_escaped(out, json ? AS_JSON : AS_QUOTED, (const char *)(value + 1), value->size);
		out_printf(out, value->status != VALUE_CUT ? "\"" : json ? "...\"" : "\"...");
	} else if (field->kind >= KIND_HEX) {
		out_printf(out, "%s0x%" PRIx64 "%s", quote, integer, quote);
	} else {
		quote = large ? quote : "";
		out_printf(out, is_signed ? "%s%" PRId64 "%s" : "%s%" PRIu64 "%s", quote, integer, quote);
	}
}

static void print_arguments(struct out *out, const struct call *call)
{
	const char *comma = "";

	for (size_t i = 0; i < call->spec->count; i++) {
		const struct field *field = &call->spec->fields[i];

		if (field->hidden)
			continue;
		out_printf(out, call->json ? "%s\"%s\":" : "%s%s=", comma, field->name);
		if (value_of(call, i))
			print_value(out, field, value_of(call, i), call->json);
		else
			out_printf(out, call->json ? "null" : "?");
		comma = call->json ? "," : ", ";
	}
}

/* errno counts only when the result is C's usual sign of failure. */
static const char *failure_of(const struct call *call, const struct trace_value *result)
{
	const struct field *field = &call->spec->fields[RESULT];
	bool all_ones = result && field->kind != KIND_FLOAT &&
			field_integer(field, result->bits) == field_integer(field, UINT64_MAX);
	bool null = result && !result->bits && field->kind >= KIND_POINTER && field->kind != KIND_FLOAT;

	return all_ones || null ? errno_name(call->exit->error_number) : NULL;
}

static void print_cuts(struct out *out, const struct call *call)
{
	bool any = false;

	for (size_t i = 0; i <= RESULT; i++) {
		if (value_of(call, i) && value_of(call, i)->status == VALUE_CUT && call->spec->fields[i].name[0]) {
			out_printf(out, "%s\"%s\"", any ? "," : ",\"truncated\":[", call->spec->fields[i].name);
			any = true;
		}
	}
	out_bytes(out, "]", any);
}

static void print_call(const struct reporter *reporter, struct out *out, const struct call *call)
{
	const struct session *session = reporter->session;
	const struct shared_function *function = &session->shared->functions[call->entry->function];
	const struct field *result_field = &call->spec->fields[RESULT];
	const struct trace_value *result = result_field->kind == KIND_VOID ? NULL : find_value(call->exit, RESULT);
	double time = (double)(int64_t)(call->entry->ticks - session->start_ticks) * session->ns_per_tick;
	double duration =
		call->exit ? (double)(int64_t)(call->exit->ticks - call->entry->ticks) * session->ns_per_tick : 0;
	uint64_t microseconds = (uint64_t)MAX(time / 1000, 0);
	const char *failure = failure_of(call, result);
	char module[STRING_SIZE], name[STRING_SIZE];

	session_string(session, function->name, name);
	if (call->json) {
		out_printf(out, "{\"time_ns\":%.0f,\"pid\":%u,\"tid\":%u,", time, call->entry->pid, call->entry->tid);
		out_json_names(out, session_string(session, function->module, module), name);
	} else {
		out_printf(out, "%4" PRIu64 ".%06" PRIu64 " %7u ", microseconds / 1000000, microseconds % 1000000,
			   call->entry->tid);
		if (call->exit)
			out_duration(out, 8, duration);
		out_printf(out, call->exit ? "  " : "       -  ");
		out_name(out, AS_TEXT, name);
	}
	out_printf(out, call->json ? ",\"args\":{" : "(");
	print_arguments(out, call);
	out_printf(out, call->json ? "},\"retval\":" : result ? ") = " : ")");
	if (result)
		print_value(out, result_field, result, call->json);
	if (!call->json) {
		out_printf(out, "%s%s%s\n", failure ? " " : "", failure ? failure : "",
			   call->entry->kind == TRACE_ENTRY && !call->exit ? " <never returned>" : "");
		return;
	}
	out_printf(out, "%s,\"errno\":%s%s%s,\"duration_ns\":", result ? "" : "null", failure ? "\"" : "",
		   failure ? failure : "null", failure ? "\"" : "");
	out_printf(out, call->exit ? "%.0f" : "null", MAX(duration, 0));
	print_cuts(out, call);
	out_printf(out, "}\n");
}

static void add_line(struct reporter *reporter, const struct trace_event *entry, const struct trace_event *exit)
{
	struct call call = {entry, exit, VEC_AT(&reporter->options->specs, struct spec, entry->spec),
			    reporter->options->format == FORMAT_JSON};
	struct out text = {.text = reporter->line_text};
	struct line line = {exit ? exit->ticks : entry->ticks, text.text.size, 0};

	/* Whether it would have passed a filter on its result is not known. */
	if (!exit && call.spec->filter && call.spec->filter->needs_return)
		return;
	print_call(reporter, &text, &call);
	reporter->line_text = text.text;
	line.size = text.text.size - line.at;
	reporter->lost += text.error || !vec_append(&reporter->lines, &line, sizeof line);
}

/* Each open entry is followed by its size, so that the newest can be found first. */
static struct trace_event *entry_before(const struct vec *open, size_t end)
{
	return (struct trace_event *)((char *)open->data + end - 8 - *(uint64_t *)((char *)open->data + end - 8));
}

static void give_up_open(struct reporter *reporter, struct vec *open)
{
	for (size_t end = open->size; end; end -= entry_before(open, end)->size + 8)
		add_line(reporter, entry_before(open, end), NULL);
	vec_free(open);
}

static void close_call(struct reporter *reporter, struct vec *open, const struct trace_event *exit)
{
	for (size_t end = open->size; end; end -= entry_before(open, end)->size + 8) {
		struct trace_event *entry = entry_before(open, end);
		size_t size = entry->size + 8;

		if (entry->call != exit->call)
			continue;
		if (exit->kind == TRACE_EXIT)
			add_line(reporter, entry, exit);
		memmove(entry, (char *)entry + size, open->size - end);
		open->size -= size;
		return;
	}
	reporter->lost += exit->kind == TRACE_EXIT;
}

static void open_call(struct reporter *reporter, struct vec *open, const struct trace_event *entry)
{
	uint64_t size = entry->size;
	char *room;

	if (open->size > OPEN_BYTES_MAX)
		give_up_open(reporter, open);
	room = vec_grow(open, size + sizeof size);
	if (room)
		memcpy(mempcpy(room, entry, size), &size, sizeof size);
}

void trace_take(struct reporter *reporter, size_t lane)
{
	for (size_t at = 0; at < reporter->taken.size;) {
		const struct trace_event *event = (const struct trace_event *)((char *)reporter->taken.data + at);
		size_t left = reporter->taken.size - at;

		if (left < sizeof *event || event->size < sizeof *event || event->size > left || event->size % 8 ||
		    event->function >= FUNCTIONS_MAX || event->spec >= options_spec_count(reporter->options)) {
			reporter->lost++;
			return;
		}
		if (event->kind == TRACE_ENTRY)
			open_call(reporter, &reporter->open[lane], event);
		else if (event->kind == TRACE_ENTRY_ONLY)
			add_line(reporter, event, NULL);
		else
			close_call(reporter, &reporter->open[lane], event);
		at += event->size;
		session_pulse(reporter->session);
	}
}

static int by_time(const void *a, const void *b)
{
	return COMPARE(((const struct line *)a)->ticks, ((const struct line *)b)->ticks);
}

void trace_print(struct reporter *reporter, bool at_end)
{
	for (size_t lane = 0; at_end && lane < LANES_MAX; lane++)
		give_up_open(reporter, &reporter->open[lane]);
	vec_sort(&reporter->lines, sizeof(struct line), by_time);
	VEC_EACH(&reporter->lines, const struct line, line) {
		out_bytes(&reporter->out, (char *)reporter->line_text.data + line->at, line->size);
		out_flush_if_full(&reporter->out);
		session_pulse(reporter->session);
	}
	out_flush(&reporter->out);
	reporter->lost += reporter->out.error ? VEC_COUNT(&reporter->lines, struct line) : 0;
	reporter->lines.size = reporter->line_text.size = 0;
}
