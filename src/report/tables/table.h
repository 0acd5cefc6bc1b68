/* The table of functions that count, latency, inject and list print, in text and JSON. */
#pragma once

#include "report/tables/breakdown_output.h"
#include "report/tables/row.h"
#include "report/totals.h"

/* What one view's table has besides each function's name. */
struct columns {
	const char *heading;
	bool shows_uncalled; /* also the functions that a glob matched and that had no call */
	void (*fill)(const struct reporter *reporter, struct row *row);
	void (*print_text)(struct reporter *reporter, const struct row *row);
	void (*print_json)(struct reporter *reporter, const struct row *row);

	tally_printer *print_group_text, *print_group_json; /* if it has groups */

	/* For text, or NULL: lines to print below a row, and below the table for each row by its place. */
	void (*print_below_row)(struct reporter *reporter, const struct row *row);
	void (*print_below_table)(struct reporter *reporter, const struct row *row, size_t place);
};

/*
 * The functions that a report shows, as struct row, highest rank first. They last until table_free_rows(). If memory is
 * out, the report fails.
 */
struct vec table_rows(struct reporter *reporter, const struct columns *columns, const struct hash_map *totals);
void table_free_rows(struct reporter *reporter, struct vec *rows);

/* Prints the totals so far, and what they leave out. */
void table_print(struct reporter *reporter, const struct columns *columns, const struct hash_map *totals);

static inline uint64_t row_total(const struct row *row, unsigned number)
{
	return hash_map_get(row->totals, total_key(row->function, number));
}

/* For columns that show the calls. */
void table_calls_text(struct reporter *reporter, const struct row *row);
void table_calls_json(struct reporter *reporter, const struct row *row);

/* The row's function, as module:name. */
void table_print_name(struct reporter *reporter, const struct row *row);
