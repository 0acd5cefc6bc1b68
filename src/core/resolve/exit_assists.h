/* Lists the assists that watch functions at their exits, and those of all that the functions are seen to tail-call. */
#pragma once

#include "core/hit/assist.h"
#include "core/resolve/match.h"

struct found_assist {
	struct match match;
	struct assist assist;
	struct module *target_module;
};

/* Starts as zeros, but for `found`. */
struct exit_search {
	struct vec *found; /* of struct found_assist */
	struct hash_map seen;
	struct vec exits, callees;
	bool failed;
};

/* Adds those of the function whose entry this is. Returns NULL, or why its exits cannot all be found. */
const char *exit_search_add(struct exit_search *search, const struct match *entry, enum exit_need need);

/* Follows the tail calls, and frees the search. */
int exit_search_finish(struct exit_search *search);

/* By address, and each once. */
int assists_sort(struct vec *found);
