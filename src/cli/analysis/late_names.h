/* Most functions of a large C++ or Rust program are never called, so they are named only when a report shows them. */
#pragma once

#include "cli/analysis/found_site.h"
#include "session/catalog.h"

/* Sets `is_named_late` in those of these struct found_site where that pays. */
void late_names_choose(const struct options *options, struct vec *sites);

/* Keeps what is needed to name a site that the catalog has taken. */
bool late_names_add(const struct catalog *catalog, const struct found_site *site);

/* Gives a function its name and aliases, unless it has them. */
void late_names_write(struct catalog *catalog, uint32_t function);
