/* Shows sums, groups and the distribution of --hist, in text and JSON. */
#pragma once

#include "report/tables/breakdown.h"

#define SUM_HEADING "             sum"

/* Prints what a view shows of any tally, starting with its calls: as cells of text, or as members of an object. */
typedef void tally_printer(struct reporter *reporter, const struct tally *tally);

/* The cell for --sum, if that is given. */
void sum_text(struct reporter *reporter, const struct tally *tally);

/* A key as name=value, name=value. */
void group_key_text(struct reporter *reporter, const struct group *group);

/* The lines below a function's row: its first groups, and what is missing from them. */
void groups_text(struct reporter *reporter, const struct breakdown *breakdown, tally_printer *print_cells);

/* The distribution of --hist, after a heading that has no end of line yet. */
void hist_text(struct reporter *reporter, const struct tally *tally);

/* A function's further members: "sum", "hist", "groups", "ungrouped" and "slowest", as the options ask. */
void breakdown_json(struct reporter *reporter, const struct breakdown *breakdown, tally_printer *print_members);
