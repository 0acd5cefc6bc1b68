#include "report/views/trace_line.h"

#include <inttypes.h>
#include <stdio.h>

#include <errno.h>

#include "formats/profile_output.h"
#include "language/arithmetic.h"
#include "query/scanner.h"
#include "report/errno_origin.h"
#include "report/values.h"
#include "report/views/trace_form.h"

struct line {
	const struct traced_call *call;
	const struct column *columns;
	const struct line_form *form;
	size_t count; /* without the result's */
	const struct column *result;
	bool json;
	const struct put_value *values[COLUMNS_MAX];
};

static void find_values(struct line *line, const struct trace_event *event, size_t column_count)
{
	for (size_t at = sizeof *event; event && at + sizeof(struct put_value) <= event->size;) {
		const struct put_value *value = (const struct put_value *)((const char *)event + at);

		at += sizeof *value + align_up(value->size, sizeof(uint64_t));
		if (value->column < column_count && at <= event->size)
			line->values[value->column] = value;
	}
}

/* Returns how many columns that took. */
static ALWAYS_INLINE size_t print_value(struct out *out, const struct line *line, size_t index)
{
	const struct put_value *value = line->values[index];
	enum column_shape shape = value && value->status == PUT_WHOLE ? line->form->columns[index].shape : SHAPE_OTHER;

	if (shape == SHAPE_NUMBER && !value->is_text && value->bits <= INT32_MAX) {
		out_number(out, value->bits, 10);
	} else if (shape == SHAPE_STRING && value->is_text && value->bits) {
		out_text(out, "\"");
		out_escaped(out, line->json ? AS_JSON : AS_QUOTED, (const char *)(value + 1), value->size);
		out_text(out, "\"");
	} else {
		return print_column(out, &line->columns[index], &line->values[index], line->json);
	}
	return 1;
}

static ALWAYS_INLINE void print_arguments(struct out *out, const struct line *line)
{
	for (size_t i = 0; i < line->count; i += print_value(out, line, i))
		out_label(out, line->form, line->form->columns[i].label);
}

/* errno counts only when the result is C's usual sign of failure. */
static const char *failure_of(struct reporter *reporter, const struct line *line, enum errno_origin *origin)
{
	const struct put_value *result = line->result ? line->values[line->count] : NULL;
	const struct type *type = result ? line->result->type : NULL;
	const struct traced_call *call = line->call;
	bool has_failed = false;

	if (type && (type->kind == TYPE_INTEGER || type->kind == TYPE_POINTER))
		has_failed = extend_bits(result->bits, 8 * type->size, true) == UINT64_MAX ||
			     (!result->bits && type->kind == TYPE_POINTER);
	if (type && type->kind == TYPE_UNTYPED)
		has_failed = result->bits == UINT64_MAX || result->bits == UINT32_MAX;
	if (!has_failed)
		return NULL;
	*origin = errno_origin_of(reporter, call->entry->function, !result->bits, call->entry->error_number,
				  call->exit->error_number);
	return *origin == ERRNO_NOT_SET ? NULL : errno_name(call->exit->error_number);
}

static void print_cuts(struct out *out, const struct line *line)
{
	bool any = false;

	for (size_t i = 0; i < line->count + !!line->result; i += 1 + line->columns[i].member_count) {
		if (line->values[i] && line->values[i]->status == PUT_CUT) {
			out_text(out, any ? ",\"" : ",\"truncated\":[\"");
			out_name(out, AS_JSON, line->columns[i].name);
			out_text(out, "\"");
			any = true;
		}
	}
	out_bytes(out, "]", any);
}

static double ns_between(const struct reporter *reporter, uint64_t from, uint64_t to)
{
	return (int64_t)(to - from) < 0 ? 0 : (double)(int64_t)(to - from) * reporter->settings->ns_per_tick;
}

static bool is_open(const struct traced_call *call)
{
	return call->entry->kind == TRACE_ENTRY && !call->exit;
}

static bool is_left(const struct traced_call *call)
{
	return call->exit && call->exit->kind == TRACE_LEFT;
}

static void print_json(struct reporter *reporter, struct out *out, const struct line *line)
{
	const struct trace_event *entry = line->call->entry, *exit = line->call->exit;
	enum errno_origin origin = ERRNO_NOT_SET;
	const char *failure = failure_of(reporter, line, &origin);

	out_text(out, "{\"time_ns\":");
	out_number(out, (uint64_t)(ns_between(reporter, reporter->settings->start_ticks, entry->ticks) + 0.5), 10);
	out_text(out, ",\"pid\":");
	out_number(out, entry->pid, 10);
	out_text(out, ",\"tid\":");
	out_number(out, entry->tid, 10);
	if (line->call->goroutine) {
		out_text(out, ",\"goroutine\":");
		out_number(out, line->call->goroutine, 10);
	}
	out_label(out, line->form, line->form->head);
	print_arguments(out, line);
	out_text(out, line->result ? "},\"retval\":" : "},\"retval\":null");
	if (line->result)
		print_value(out, line, line->count);
	if (failure)
		out_printf(out, origin == ERRNO_SET ? ",\"errno\":\"%s\"" : ",\"errno\":null,\"errno_still\":\"%s\"",
			   failure);
	out_text(out, failure ? ",\"duration_ns\":" : ",\"errno\":null,\"duration_ns\":");
	if (exit)
		out_number(out, (uint64_t)(ns_between(reporter, entry->ticks, exit->ticks) + 0.5), 10);
	else
		out_text(out, "null");
	if (is_open(line->call) || is_left(line->call))
		out_text(out, ",\"unfinished\":true");
	print_cuts(out, line);
	if (reporter->options->stack) {
		out_text(out, ",\"stack\":");
		profile_print_names_json(&reporter->profile, entry->stack, out);
	}
	out_text(out, "}\n");
}

/* Where speed matters, several lines in a row have the same. */
static void print_time_and_thread(struct out *out, uint64_t microseconds, uint32_t tid)
{
	static struct {
		uint64_t microseconds;
		uint32_t tid, size;
		char text[48];
	} last;
	char *room = out_room(out, 2 * sizeof last.text);

	if (!room)
		return;
	if (last.size && last.microseconds == microseconds && last.tid == tid) {
		out_written(out, (char *)memcpy(room, last.text, sizeof last.text) + last.size);
		return;
	}
	out_padded_number(out, microseconds / 1000000, 4, ' ', '.');
	out_padded_number(out, microseconds % 1000000, 6, '0', ' ');
	out_padded_number(out, tid, 7, ' ', ' ');
	last.microseconds = microseconds;
	last.tid = tid;
	last.size = (char *)out->text.data + out->text.size - room;
	memcpy(last.text, room, sizeof last.text);
}

static void print_time_and_goroutine(struct out *out, uint64_t microseconds, uint64_t goroutine)
{
	char name[24];

	snprintf(name, sizeof name, "g%" PRIu64, goroutine);
	out_printf(out, "%4" PRIu64 ".%06" PRIu64 " %7s ", microseconds / 1000000, microseconds % 1000000, name);
}

static void print_text(struct reporter *reporter, struct out *out, const struct line *line)
{
	const struct traced_call *call = line->call;
	uint64_t microseconds =
		(uint64_t)ns_between(reporter, reporter->settings->start_ticks, call->entry->ticks) / 1000;
	enum errno_origin origin = ERRNO_NOT_SET;
	const char *failure = failure_of(reporter, line, &origin);

	if (call->goroutine)
		print_time_and_goroutine(out, microseconds, call->goroutine);
	else
		print_time_and_thread(out, microseconds, call->entry->tid);
	if (call->exit)
		out_duration(out, 8, ns_between(reporter, call->entry->ticks, call->exit->ticks));
	else
		out_text(out, "       -");
	out_text(out, "  ");
	for (unsigned i = 0; i < call->depth; i++)
		out_text(out, "  ");
	out_label(out, line->form, line->form->head);
	print_arguments(out, line);
	out_text(out, ")");
	if (line->result) {
		out_text(out, " = ");
		print_value(out, line, line->count);
	}
	if (failure)
		out_printf(out, origin == ERRNO_SET ? " %s" : " (errno is still %s)", failure);
	if (call->goes_on || is_open(call) || is_left(call))
		out_text(out, call->goes_on ? " ..." : is_open(call) ? " <never returned>" : " <unfinished>");
	out_text(out, "\n");
	if (call->entry->stack && !call->goes_on)
		profile_print_stack(&reporter->profile, profile_callers(&reporter->profile, call->entry->stack), out);
}

void print_traced_call(struct reporter *reporter, struct out *out, const struct traced_call *call)
{
	bool json = reporter->options->format == FORMAT_JSON;
	const struct line_form *form = line_form(reporter->catalog, call->entry->function, call->entry->question, json);
	struct line line;

	if (!form) {
		out->error = ENOMEM;
		return;
	}
	if (form->has_dropped && !reporter->lacks_values)
		reporter->lacks_values = call->entry->function + 1;
	line.call = call;
	line.columns = form->compiled->columns;
	line.form = form;
	line.json = json;
	line.count = form->argument_count;
	line.result = call->exit && !is_left(call) && line.count < form->compiled->column_count
			      ? &line.columns[line.count]
			      : NULL;
	memset(line.values, 0, form->compiled->column_count * sizeof(const struct put_value *));
	find_values(&line, call->entry, form->compiled->column_count);
	find_values(&line, call->exit, form->compiled->column_count);
	if (json)
		print_json(reporter, out, &line);
	else
		print_text(reporter, out, &line);
}
