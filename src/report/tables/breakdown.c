#include "report/tables/breakdown.h"

#include <errno.h>
#include <stdlib.h>

#include "report/tables/stored_groups.h"

struct gathered {
	struct group_set groups;
	struct vec slowest;
};

struct breakdowns {
	struct gathered ended;	    /* from the lanes that have been emptied */
	struct gathered running;    /* from the others, for the report that is being made */
	struct vec groups, slowest; /* those of both, in order */
};

/* Returns NULL, and fails the report, if memory is out. */
static struct gathered *gathered_for(const struct gathering *gathering)
{
	struct reporter *reporter = gathering->reporter;

	if (!reporter->breakdowns)
		reporter->breakdowns = calloc(1, sizeof *reporter->breakdowns);
	if (reporter->breakdowns)
		return gathering->empties ? &reporter->breakdowns->ended : &reporter->breakdowns->running;
	reporter->out.error = ENOMEM;
	return NULL;
}

void breakdowns_gather_groups(const struct gathering *gathering, const struct lane *lane)
{
	struct gathered *gathered = options_group_calls(gathering->reporter->options) ? gathered_for(gathering) : NULL;

	if (gathered)
		stored_groups_gather(gathering, lane, &gathered->groups);
}

void breakdowns_gather_slowest(const struct gathering *gathering, uint32_t function, shared_offset list)
{
	struct gathered *gathered = list ? gathered_for(gathering) : NULL;

	if (gathered)
		slowest_gather(gathering, function, list, &gathered->slowest);
}

static bool append_all(struct vec *to, const struct vec *from)
{
	return !from->size || vec_append(to, from->data, from->size);
}

/* After a command's end all groups are among the ended, and are not copied. */
void breakdowns_begin(struct reporter *reporter)
{
	struct breakdowns *all = reporter->breakdowns;
	bool has_running = all && all->running.groups.groups.size;

	if (!all)
		return;
	if ((has_running && !groups_merge(&all->running.groups, &all->ended.groups)) ||
	    !append_all(&all->groups, has_running ? &all->running.groups.groups : &all->ended.groups.groups) ||
	    !append_all(&all->slowest, &all->ended.slowest) || !append_all(&all->slowest, &all->running.slowest))
		reporter->out.error = ENOMEM;
	groups_sort(all->groups.data, VEC_COUNT(&all->groups, struct group *));
	slowest_sort(&all->slowest);
}

/* In an array of pointers to structs that are sorted by their member at `function_at`: the first not below. */
static size_t first_from(const struct vec *sorted, size_t function_at, uint32_t function)
{
	size_t low = 0;

	for (size_t high = VEC_COUNT(sorted, char *); low < high;)
		if (*(const uint32_t *)(*VEC_AT(sorted, char *, (low + high) / 2) + function_at) < function)
			low = (low + high) / 2 + 1;
		else
			high = (low + high) / 2;
	return low;
}

struct breakdown breakdown_of(struct reporter *reporter, uint32_t function)
{
	const struct breakdowns *all = reporter->breakdowns;
	const size_t in_group = offsetof(struct group, function), in_call = offsetof(struct slowest_call, function);
	struct breakdown breakdown = {0};
	size_t first, count;

	if (!all)
		return breakdown;
	first = first_from(&all->groups, in_group, function);
	count = first_from(&all->groups, in_group, function + 1) - first;
	breakdown.groups = count ? VEC_AT(&all->groups, struct group *, first) : NULL;
	for (size_t i = 0; i < count; i++) {
		if (!tally_merge(&breakdown.whole, &breakdown.groups[i]->tally))
			reporter->out.error = ENOMEM;
		if (breakdown.groups[i]->is_ungrouped)
			breakdown.ungrouped = &breakdown.groups[i]->tally;
		else if (reporter->options->by.size)
			breakdown.group_count++;
	}
	first = first_from(&all->slowest, in_call, function);
	count = first_from(&all->slowest, in_call, function + 1) - first;
	breakdown.slowest = count ? VEC_AT(&all->slowest, struct slowest_call *, first) : NULL;
	breakdown.slowest_count = MIN(count, reporter->options->slowest);
	return breakdown;
}

static void free_gathered(struct gathered *gathered)
{
	groups_free(&gathered->groups);
	slowest_free(&gathered->slowest);
}

void breakdowns_end(struct reporter *reporter)
{
	if (!reporter->breakdowns)
		return;
	free_gathered(&reporter->breakdowns->running);
	vec_free(&reporter->breakdowns->groups);
	vec_free(&reporter->breakdowns->slowest);
}

void breakdowns_free(struct reporter *reporter)
{
	breakdowns_end(reporter);
	if (reporter->breakdowns)
		free_gathered(&reporter->breakdowns->ended);
	free(reporter->breakdowns);
	reporter->breakdowns = NULL;
}
