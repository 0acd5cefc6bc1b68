#include "report/recording/open_calls.h"

#include <inttypes.h>

#include "report/recording/call_rows.h"

#define LINES_MAX 64 /* for a thread; a stack that overflowed has thousands */

static const struct recorded_call *from_top(const struct recorded_thread *thread, size_t at)
{
	return VEC_AT(&thread->calls, struct recorded_call, VEC_COUNT(&thread->calls, struct recorded_call) - 1 - at);
}

static void note_as_json(struct reading *reading, const struct recorded_thread *thread, size_t depth)
{
	struct out *out = &reading->open_calls;

	out_printf(out, "%s{\"pid\":%u,\"tid\":%u,\"thread\":\"", out->text.size ? "," : "", thread->pid, thread->tid);
	out_name(out, AS_JSON, thread->name);
	out_text(out, "\",");
	if (thread->goroutine)
		out_printf(out, "\"goroutine\":%" PRIu64 ",", thread->goroutine);
	out_text(out, "\"calls\":[");
	for (size_t at = 0; at < depth; at++) {
		const struct recorded_call *call = from_top(thread, at);
		const struct recorded_function *function = recording_function(&reading->recording, call->function);

		out_text(out, at ? ",{" : "{");
		out_json_names(out, function->module, function->name);
		out_text(out, ",\"args\":{");
		print_call_values(reading, call, out, true);
		out_text(out, "}}");
	}
	out_text(out, "]}");
}

static void note_as_text(struct reading *reading, const struct recorded_thread *thread, size_t depth)
{
	struct out *out = &reading->open_calls;

	if (thread->goroutine) {
		out_printf(out, "\nopen at the end in goroutine %" PRIu64, thread->goroutine);
	} else {
		out_printf(out, "\nopen at the end in thread %u \"", thread->tid);
		out_name(out, AS_QUOTED, thread->name);
		out_text(out, "\"");
	}
	out_printf(out, " of process %u, innermost first:\n", thread->pid);
	for (size_t at = 0; at < depth; at++) {
		const struct recorded_call *call;

		if (depth > LINES_MAX && at == LINES_MAX / 2) {
			out_printf(out, "    ... %zu more\n", depth - LINES_MAX);
			at += depth - LINES_MAX;
		}
		call = from_top(thread, at);
		out_text(out, "    ");
		out_name(out, AS_TEXT, recording_function(&reading->recording, call->function)->name);
		out_text(out, call->values[0] ? "(" : "");
		print_call_values(reading, call, out, false);
		out_text(out, call->values[0] ? ")\n" : "\n");
	}
}

void note_open_calls(void *context, const struct recorded_thread *thread)
{
	struct reading *reading = context;
	size_t depth = VEC_COUNT(&thread->calls, struct recorded_call);

	if (depth && reading->recording.is_newest_only)
		(reading->options->format == FORMAT_JSON ? note_as_json : note_as_text)(reading, thread, depth);
}

void print_open_calls(struct reading *reading)
{
	bool is_member = reading->options->format == FORMAT_JSON && reading->recording.is_newest_only;

	out_text(&reading->out, is_member ? ",\"open\":[" : "");
	out_bytes(&reading->out, reading->open_calls.text.data, reading->open_calls.text.size);
	out_text(&reading->out, is_member ? "]" : "");
	reading->out.error = reading->out.error ?: reading->open_calls.error;
}
