#include "report/recording/call_rows.h"

#include <inttypes.h>

#include "report/values.h"

void begin_row(struct out *out, uint64_t total_ns, uint64_t self_ns, uint64_t calls)
{
	out_duration(out, 10, (double)total_ns);
	out_duration(out, 10, (double)self_ns);
	out_printf(out, "%12" PRIu64 "  ", calls);
}

void end_row(struct out *out, uint64_t unfinished)
{
	if (unfinished)
		out_printf(out, "  (%" PRIu64 " unfinished)", unfinished);
	out_text(out, "\n");
	out_flush_if_full(out);
}

static uint64_t key_of(const struct recorded_function *function, bool with_module)
{
	uint64_t seed = with_module ? hash_bytes(HASH_SEED, function->module, strlen(function->module) + 1) : HASH_SEED;

	return hash_bytes(seed, function->name, strlen(function->name)) | 1;
}

void count_names(struct reading *reading, bool with_module)
{
	VEC_EACH(&reading->recording.functions, const struct recorded_function, function) {
		uint64_t *uses =
			function->name ? hash_map_put(&reading->name_uses, key_of(function, with_module)) : NULL;

		if (uses)
			++*uses;
		else if (function->name)
			reading->out.error = ENOMEM;
	}
}

bool has_namesake(const struct reading *reading, const struct recorded_function *function, bool with_module)
{
	return hash_map_get(&reading->name_uses, key_of(function, with_module)) > 1;
}

bool print_call_values(struct reading *reading, const struct recorded_call *call, struct out *out, bool json)
{
	const struct put_value *values[COLUMNS_MAX];
	const struct column_set *set = columns_unpack(&reading->recording.columns, call, &reading->value_room, values);
	size_t at = 0;

	while (set && at < set->count && !(set->columns[at].is_result && !call->values[1])) {
		out_text(out, !json ? at ? ", " : "" : at ? ",\"" : "\"");
		out_name(out, json ? AS_JSON : AS_TEXT, set->columns[at].name);
		out_text(out, json ? "\":" : "=");
		at += print_column(out, &set->columns[at], &values[at], json);
	}
	return at;
}
