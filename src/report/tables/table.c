#include "report/tables/table.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "formats/aliases.h"
#include "report/intervals.h"
#include "report/omissions.h"
#include "report/tables/prometheus.h"

void table_calls_text(struct reporter *reporter, const struct row *row)
{
	out_printf(&reporter->out, "%12" PRIu64, row->calls);
}

void table_calls_json(struct reporter *reporter, const struct row *row)
{
	out_printf(&reporter->out, ",\"calls\":%" PRIu64, row->calls);
}

void table_print_name(struct reporter *reporter, const struct row *row)
{
	const struct listed_function *function = &reporter->catalog->functions[row->function];

	out_function(&reporter->out, function->module, function->name);
	if (row->has_namesake)
		out_printf(&reporter->out, " [0x%" PRIx64 "]", function->address);
}

static uint64_t name_key(const struct listed_function *function)
{
	uint64_t hash = hash_bytes(HASH_SEED, function->module, strlen(function->module) + 1);

	return hash_bytes(hash, function->name, strlen(function->name)) | 1;
}

static bool mark_namesakes(const struct catalog *catalog, struct vec *rows)
{
	struct hash_map uses = {0};
	bool good = true;

	VEC_EACH(rows, const struct row, row) {
		uint64_t *count = hash_map_put(&uses, name_key(catalog_named(catalog, row->function)));

		good &= count != NULL;
		if (count)
			++*count;
	}
	VEC_EACH(rows, struct row, row)
		row->has_namesake = hash_map_get(&uses, name_key(&catalog->functions[row->function])) > 1;
	hash_map_free(&uses);
	return good;
}

static int by_falling_rank(const void *a, const void *b)
{
	return COMPARE(((const struct row *)b)->rank, ((const struct row *)a)->rank);
}

static void free_row(struct row *row)
{
	free(row->times);
	free(row->breakdown.whole.spread);
}

struct vec table_rows(struct reporter *reporter, const struct columns *columns, const struct hash_map *totals)
{
	struct vec rows = {0};
	bool good = true;

	breakdowns_begin(reporter);
	for (uint32_t i = 0; good && i < LOAD(reporter->catalog->function_count); i++) {
		struct listed_function *function = &reporter->catalog->functions[i];
		bool shown_anyway = function->method && (function->exact || columns->shows_uncalled);
		struct row row = {totals, i};

		if (VEC_AT(&reporter->options->specs, struct spec, function->spec)->role != SPEC_TARGET)
			continue;
		row.breakdown = breakdown_of(reporter, i);
		if (columns->fill)
			columns->fill(reporter, &row);
		function->was_called |= row.calls || row.open;
		if (!(row.calls || row.open || shown_anyway) || !(good = vec_append(&rows, &row, sizeof row)))
			free_row(&row);
	}
	if (!good || !mark_namesakes(reporter->catalog, &rows) || !vec_sort(&rows, sizeof(struct row), by_falling_rank))
		reporter->out.error = ENOMEM;
	return rows;
}

void table_free_rows(struct reporter *reporter, struct vec *rows)
{
	VEC_EACH(rows, struct row, row)
		free_row(row);
	vec_free(rows);
	breakdowns_end(reporter);
}

static void print_json(struct reporter *reporter, const struct columns *columns, const struct vec *rows)
{
	struct out *out = &reporter->out;

	out_printf(out, "{\"version\":1");
	interval_time_json(reporter);
	out_printf(out, ",\"functions\":[");
	VEC_EACH(rows, const struct row, row) {
		const struct listed_function *function = &reporter->catalog->functions[row->function];

		out_printf(out, row == rows->data ? "{" : ",{");
		out_json_names(out, function->module, function->name);
		out_printf(out, ",\"address\":\"0x%" PRIx64 "\"", function->address);
		columns->print_json(reporter, row);
		interval_rate_json(reporter, row->function + 1, row->calls);
		breakdown_json(reporter, &row->breakdown, columns->print_group_json);
		aliases_json(out, LOAD(function->aliases));
		out_printf(out, "}");
		out_flush_if_full(out);
	}
	out_printf(out, "]");
	omissions_json(reporter);
}

static void print_row(struct reporter *reporter, const struct columns *columns, const struct row *row)
{
	const struct listed_function *function = &reporter->catalog->functions[row->function];
	struct out *out = &reporter->out;

	columns->print_text(reporter, row);
	sum_text(reporter, &row->breakdown.whole);
	interval_rate_text(reporter, row->function + 1, row->calls);
	out_printf(out, "  ");
	table_print_name(reporter, row);
	aliases_after_name(out, LOAD(function->aliases), function->name);
	out_printf(out, "\n");
	groups_text(reporter, &row->breakdown, columns->print_group_text);
	if (columns->print_below_row)
		columns->print_below_row(reporter, row);
	out_flush_if_full(out);
}

/* --top limits the groups of each function, or without --by the functions. */
static void print_text(struct reporter *reporter, const struct columns *columns, const struct vec *rows)
{
	const struct options *options = reporter->options;
	size_t count = VEC_COUNT(rows, struct row);
	size_t shown = options->top_given && !options->by.size ? MIN(count, options->top) : count;
	struct out *out = &reporter->out;

	out_bytes(out, "\n", reporter->started && !reporter->is_live);
	interval_time_text(reporter);
	out_printf(out, "%s%s%s  function\n", columns->heading, options->sum ? SUM_HEADING : "",
		   reporter->is_live ? RATE_HEADING : "");
	for (size_t place = 0; place < shown; place++)
		print_row(reporter, columns, VEC_AT(rows, const struct row, place));
	if (shown < count)
		out_printf(out, "%12s  and %zu more; --top N shows more\n", "", count - shown);
	for (size_t place = 0; columns->print_below_table && place < shown; place++)
		columns->print_below_table(reporter, VEC_AT(rows, const struct row, place), place);
	omissions_text(reporter, out);
}

static void note_calls(struct reporter *reporter, const struct row *row)
{
	interval_note_calls(reporter, row->function + 1, row->calls);
	for (size_t i = 0; i < row->breakdown.group_count; i++)
		interval_note_calls(reporter, group_hash(row->breakdown.groups[i]),
				    row->breakdown.groups[i]->tally.calls);
}

void table_print(struct reporter *reporter, const struct columns *columns, const struct hash_map *totals)
{
	struct vec rows = table_rows(reporter, columns, totals);
	enum format format = reporter->options->format;

	if (format == FORMAT_JSON) {
		print_json(reporter, columns, &rows);
	} else if (format == FORMAT_PROMETHEUS) {
		interval_time_text(reporter);
		prometheus_print(reporter, &rows);
	} else {
		print_text(reporter, columns, &rows);
	}
	VEC_EACH(&rows, const struct row, row)
		if (reporter->is_live || (format == FORMAT_JSON && !reporter->is_finishing))
			note_calls(reporter, row);
	reporter->started = true;
	table_free_rows(reporter, &rows);
}
