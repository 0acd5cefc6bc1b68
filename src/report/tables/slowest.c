#include "report/tables/slowest.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "report/named_stacks.h"
#include "report/values.h"
#include "session/slow_calls.h"

#define READ_TRIES 100

static int by_function_and_time(const void *a, const void *b)
{
	const struct slowest_call *one = *(struct slowest_call *const *)a, *other = *(struct slowest_call *const *)b;

	return one->function != other->function ? COMPARE(one->function, other->function)
						: COMPARE(other->ticks, one->ticks);
}

void slowest_sort(struct vec *calls)
{
	if (calls->size)
		qsort(calls->data, VEC_COUNT(calls, struct slowest_call *), sizeof(struct slowest_call *),
		      by_function_and_time);
}

void slowest_free(struct vec *calls)
{
	VEC_EACH(calls, struct slowest_call *, call)
		free(*call);
	vec_free(calls);
}

static void keep_slowest(struct vec *calls, size_t wanted)
{
	struct slowest_call **all = calls->data;
	size_t kept = 0, of_function = 0;
	uint32_t function = 0;

	slowest_sort(calls);
	VEC_EACH(calls, struct slowest_call *, call) {
		of_function = (*call)->function == function ? of_function + 1 : 1;
		function = (*call)->function;
		if (of_function <= wanted)
			all[kept++] = *call;
		else
			free(*call);
	}
	calls->size = kept * sizeof(struct slowest_call *);
}

static bool has_whole_values(const struct slowest_call *call, const struct compiled *compiled)
{
	for (size_t at = 0; at < call->size;) {
		const struct put_value *value = (const void *)((const char *)call->values + at);

		if (call->size - at < sizeof *value || value->column >= compiled->column_count ||
		    *(const uint8_t *)&value->is_text > 1)
			return false;
		at += sizeof *value + align_up(value->size, sizeof(uint64_t));
		if (at > call->size)
			return false;
	}
	return true;
}

static uint32_t stack_of(const struct gathering *gathering, uint32_t function, const struct slow_call *head)
{
	struct reporter *reporter = gathering->reporter;
	struct stored_stack stored;

	if (stored_stack_read(gathering->channel, reporter->catalog, head->stack, &stored))
		return named_stack(reporter, &stored);
	return named_stack_add_function(
		reporter, head->caller.address ? named_stack_add_frame(reporter, 0, head->caller) : 0, function);
}

/* Returns NULL if it is not whole, as while it is being written. */
static struct slowest_call *copy_call(const struct gathering *gathering, uint32_t function, shared_offset offset)
{
	const struct slow_call *shared = channel_at(gathering->channel, offset, sizeof *shared);
	uint32_t version = shared ? LOAD(shared->version) : 1;
	struct slow_call head = shared ? *shared : (struct slow_call){0};
	const struct compiled *compiled = catalog_question(gathering->reporter->catalog, head.question);
	struct slowest_call *call;

	if (version % 2 || !compiled || head.size > compiled->question->event_bytes ||
	    !channel_at(gathering->channel, offset, sizeof head + head.size))
		return NULL;
	call = malloc(sizeof *call + head.size);
	if (!call) {
		gathering->reporter->out.error = ENOMEM;
		return NULL;
	}
	*call = (struct slowest_call){head.ticks, function,	head.question, head.pid,      head.tid,
				      0,	  head.is_left, head.size,     head.goroutine};
	memcpy(call->values, shared->values, head.size);
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (LOAD(shared->version) == version && has_whole_values(call, compiled)) {
		call->stack = stack_of(gathering, function, &head);
		return call;
	}
	free(call);
	return NULL;
}

/* The rest is dropped whenever the array is about to grow. */
void slowest_gather(const struct gathering *gathering, uint32_t function, shared_offset list, struct vec *calls)
{
	size_t wanted = gathering->reporter->options->slowest;
	struct slow_calls *shared =
		channel_at(gathering->channel, list, sizeof *shared + wanted * sizeof *shared->entries);
	uint32_t count = shared ? LOAD(shared->count) : 0;

	calls->on_heap = true;
	for (size_t i = 0; i < MIN(count, wanted); i++) {
		struct slowest_call *call = NULL;

		for (int tries = 0; !call && tries < READ_TRIES; tries++)
			call = copy_call(gathering, function, LOAD(shared->entries[i].call));
		if (calls->size == calls->capacity)
			keep_slowest(calls, wanted);
		if (call && !vec_append(calls, &call, sizeof(struct slowest_call *))) {
			gathering->reporter->out.error = ENOMEM;
			free(call);
		}
	}
	if (shared && gathering->empties)
		shared->threshold = shared->count = 0;
}

/* The keys come first among the columns, and those that are also arguments are shown once. */
static bool is_repeated(const struct compiled *compiled, size_t column)
{
	for (size_t i = 0; i < compiled->question->key_count && column >= compiled->question->key_count; i++)
		if (strcmp(compiled->columns[i].name, compiled->columns[column].name) == 0)
			return true;
	return false;
}

static void print_values(struct reporter *reporter, const struct slowest_call *call, bool json)
{
	const struct compiled *compiled = catalog_question(reporter->catalog, call->question);
	const struct put_value *values[COLUMNS_MAX] = {0};
	const char *separator = "";
	struct out *out = &reporter->out;
	size_t result = COLUMNS_MAX;

	for (const struct put_value *value = (const void *)call->values;
	     (const char *)value < (const char *)call->values + call->size; value = next_put_value(value))
		values[value->column] = value;
	out_text(out, json ? ",\"args\":{" : "(");
	for (size_t i = 0; i < compiled->column_count; i += 1 + compiled->columns[i].member_count) {
		result = compiled->columns[i].is_result ? i : result;
		if (result == i || is_repeated(compiled, i))
			continue;
		out_printf(out, "%s%s", separator, json ? "\"" : "");
		out_name(out, json ? AS_JSON : AS_TEXT, compiled->columns[i].name);
		out_text(out, json ? "\":" : "=");
		print_column(out, &compiled->columns[i], values + i, json);
		separator = json ? "," : ", ";
	}
	out_text(out, json ? "}" : ")");
	if (call->is_left) {
		out_text(out, json ? ",\"unfinished\":true" : ", left by an exception or a jump");
	} else if (result < COLUMNS_MAX) {
		out_text(out, json ? ",\"retval\":" : " = ");
		print_column(out, &compiled->columns[result], values + result, json);
	}
}

void slowest_print_json(struct reporter *reporter, struct slowest_call *const *calls, size_t count)
{
	const struct profile *profile = &reporter->profile;
	struct out *out = &reporter->out;

	out_text(out, ",\"slowest\":[");
	for (size_t i = 0; i < count; i++) {
		out_printf(out, "%s{\"duration_ns\":%.0f,\"pid\":%" PRIu32 ",\"tid\":%" PRIu32, i ? "," : "",
			   (double)calls[i]->ticks * reporter->settings->ns_per_tick, calls[i]->pid, calls[i]->tid);
		if (calls[i]->goroutine)
			out_printf(out, ",\"goroutine\":%" PRIu64, calls[i]->goroutine);
		print_values(reporter, calls[i], true);
		out_text(out, ",\"stack\":[");
		for (uint32_t at = calls[i]->stack; at; at = profile_callers(profile, at)) {
			out_text(out, at == calls[i]->stack ? "\"" : ",\"");
			out_name(out, AS_JSON, profile_frame(profile, profile_innermost(profile, at)).function);
			out_text(out, "\"");
		}
		out_text(out, "]}");
		out_flush_if_full(out);
	}
	out_text(out, "]");
}

static void print_frame(struct out *out, struct named_frame frame)
{
	out_printf(out, "%16s", "");
	out_name(out, AS_TEXT, frame.function);
	if (*frame.file && frame.line) {
		out_text(out, "  ");
		out_name(out, AS_TEXT, file_name(frame.file));
		out_printf(out, ":%u", frame.line);
	}
	out_text(out, "\n");
}

void slowest_print_text(struct reporter *reporter, struct slowest_call *const *calls, size_t count)
{
	const struct profile *profile = &reporter->profile;
	struct out *out = &reporter->out;

	for (size_t i = 0; i < count; i++) {
		out_duration(out, 12, (double)calls[i]->ticks * reporter->settings->ns_per_tick);
		out_printf(out, "  [%s%" PRIu64 "] ", calls[i]->goroutine ? "g" : "",
			   calls[i]->goroutine ?: calls[i]->tid);
		out_name(out, AS_TEXT, catalog_named(reporter->catalog, calls[i]->function)->name);
		print_values(reporter, calls[i], false);
		out_text(out, "\n");
		for (uint32_t at = calls[i]->stack; at && (at = profile_callers(profile, at));)
			print_frame(out, profile_frame(profile, profile_innermost(profile, at)));
		out_flush_if_full(out);
	}
}
