/* Finds a module's functions by the names that they have in the source. The module must be open. */
#pragma once

#include "base/source_name.h"
#include "core/modules/demangle.h"
#include "core/modules/module.h"

struct name_search {
	struct module *module;
	bool is_indexed;
	bool is_listed; /* without the index: only the symbols in a list are looked at */
	uint32_t next;	/* a symbol, a link of the index, or a place among the lists */
	char word[64];	/* without the index: what a symbol must contain */
};

/* Goes through the functions for which name_means() may hold, or with `by_last` name_may_mean(), and their clones. */
void name_search_start(struct name_search *search, struct module *module, const char *name, bool by_last);

/* The same, for a caller that wants only the clones and pieces, or the thunks. It may be given others too. */
void name_search_start_for_clones(struct name_search *search, struct module *module, const char *name);
void name_search_start_for_thunks(struct name_search *search, struct module *module, const char *name);

/* Returns a symbol, in rising order, or 0. */
uint32_t name_search_next(struct name_search *search);

/* What demangle_source() gives for this symbol. It lasts until the next call of either. */
const char *source_name_of(const struct module *module, uint32_t symbol);

/* Demangles all of the module's functions now, for a caller that will ask for most of their names. */
void source_names_read(struct module *module);

/* Whether another function of the module differs from this one only in its parameters. */
bool is_overloaded(struct module *module, uint32_t number);

/* For a caller that will ask that of many functions. */
void overloads_expect_many(struct module *module);

void name_search_forget(struct module *module);
