#include "report/views/count.h"

#include <inttypes.h>

#include "report/tables/table.h"

static void gather_entry(const struct gathering *gathering, uint32_t function, void *count)
{
	gather_number(gathering, count, total_key(function, 0));
}

static void gather(const struct gathering *gathering, struct lane *lane)
{
	gather_entries(gathering, lane, sizeof(uint64_t), gather_entry);
	breakdowns_gather_groups(gathering, lane);
}

/* Where the groups have the calls, the tables count those that are waiting for a value from their return. */
static void fill(const struct reporter *reporter, struct row *row)
{
	bool is_grouped = options_group_calls(reporter->options);

	row->rank = row->calls = is_grouped ? row->breakdown.whole.calls : row_total(row, 0);
	row->open = is_grouped ? row_total(row, 0) : 0;
}

static void print_group_text(struct reporter *reporter, const struct tally *tally)
{
	table_calls_text(reporter, &(struct row){.calls = tally->calls});
}

static void print_group_json(struct reporter *reporter, const struct tally *tally)
{
	table_calls_json(reporter, &(struct row){.calls = tally->calls});
}

static void print_json(struct reporter *reporter, const struct row *row)
{
	table_calls_json(reporter, row);
	if (options_group_calls(reporter->options))
		out_printf(&reporter->out, ",\"unfinished\":%" PRIu64, row->open);
}

static void print_unfinished(struct reporter *reporter, const struct row *row)
{
	if (row->open)
		out_printf(&reporter->out, "%12s  %" PRIu64 " unfinished: not seen to end, and not in this row\n", "",
			   row->open);
}

static void print_hists(struct reporter *reporter, const struct row *row, size_t place)
{
	const struct options *options = reporter->options;
	const struct breakdown *breakdown = &row->breakdown;

	if (!options->hist || !row->calls || place >= options->top)
		return;
	out_text(&reporter->out, "\n");
	table_print_name(reporter, row);
	hist_text(reporter, &breakdown->whole);
	for (size_t i = 0; i < MIN(breakdown->group_count, options->top); i++) {
		out_text(&reporter->out, "\n  ");
		group_key_text(reporter, breakdown->groups[i]);
		hist_text(reporter, &breakdown->groups[i]->tally);
	}
}

static void print(struct reporter *reporter, const struct hash_map *totals)
{
	static const struct columns columns = {
		.heading = "       calls",
		.fill = fill,
		.print_text = table_calls_text,
		.print_json = print_json,
		.print_group_text = print_group_text,
		.print_group_json = print_group_json,
		.print_below_row = print_unfinished,
		.print_below_table = print_hists,
	};

	table_print(reporter, &columns, totals);
}

const struct view count_view = {
	.gather = gather,
	.print = print,
	.release = breakdowns_free,
	.is_table = true,
	.lists_skipped = "--format json",
};
