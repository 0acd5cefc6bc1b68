/*
 * The command's side of --by, --sum and --hist: the calls of each function, added up by key over all threads and
 * processes. table.h hands them out by row. With --sum or --hist alone, a function has one group with an empty key.
 */
#pragma once

#include "language/question.h"
#include "report/tables/distribution.h"

/* What some calls add up to. */
struct tally {
	wide_integer sum;
	double float_sum; /* a sum of floating-point numbers is the two together */
	uint64_t calls;
	uint64_t nulls;		     /* the calls whose --sum had no value */
	struct distribution *spread; /* of --hist, or for `latency` of the times in ticks */
};

struct group {
	struct tally tally;
	uint32_t function;
	uint32_t question; /* in the catalog. Its first columns give the names and types of the key's values */
	uint32_t key_size;
	bool is_ungrouped; /* it has the calls that came past the limit on keys, and no key */
	uint64_t key[];	   /* a struct put_value for each value that is not null */
};

/* A zeroed one is empty. */
struct group_set {
	struct vec groups; /* of struct group * */
	struct vec index;  /* of uint32_t, by hash: a group's number, from 1 */
	struct vec chunks; /* of char *: where they lie */
	size_t chunk_used;
};

/* The set's tally for that group's key, which starts empty; or NULL if memory is out. */
struct tally *groups_tally(struct group_set *set, const struct group *key);

/* Of its function and its key. It is never 0. */
uint64_t group_hash(const struct group *group);

/* These two return false if memory is out. */
bool groups_merge(struct group_set *set, const struct group_set *other);
bool tally_merge(struct tally *tally, const struct tally *other);

/* By function, and then most calls first, with the ungrouped last. */
void groups_sort(struct group **groups, size_t count);

void groups_free(struct group_set *set);

/* Gives each column of the key its value, or NULL. */
void group_values(const struct group *group, const struct put_value *values[KEYS_MAX]);
