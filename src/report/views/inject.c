#include "report/views/inject.h"

#include <inttypes.h>

#include "report/tables/table.h"

enum { ALL_CALLS, INJECTED };

static void gather_entry(const struct gathering *gathering, uint32_t function, void *entry)
{
	struct injections *injections = entry;

	gather_number(gathering, &injections->calls, total_key(function, ALL_CALLS));
	gather_number(gathering, &injections->injected, total_key(function, INJECTED));
}

static void gather(const struct gathering *gathering, struct lane *lane)
{
	gather_entries(gathering, lane, sizeof(struct injections), gather_entry);
}

static void fill(const struct reporter *reporter, struct row *row)
{
	(void)reporter;
	row->rank = row->calls = row_total(row, ALL_CALLS);
}

static void print_text(struct reporter *reporter, const struct row *row)
{
	table_calls_text(reporter, row);
	out_printf(&reporter->out, "%12" PRIu64, row_total(row, INJECTED));
}

static void print_json(struct reporter *reporter, const struct row *row)
{
	table_calls_json(reporter, row);
	out_printf(&reporter->out, ",\"injected\":%" PRIu64, row_total(row, INJECTED));
}

static void print(struct reporter *reporter, const struct hash_map *totals)
{
	static const struct columns columns = {
		.heading = "       calls    injected",
		.fill = fill,
		.print_text = print_text,
		.print_json = print_json,
	};

	table_print(reporter, &columns, totals);
}

const struct view inject_view = {.gather = gather, .print = print, .is_table = true, .lists_skipped = "--format json"};
