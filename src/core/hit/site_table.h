/* Every site that the process ever had, by address. It is changed under the lock, and read without. */
#pragma once

#include "core/hit/hook.h"

/* Needs no lock. */
struct site *site_find(uintptr_t address);

/* Makes room for so many more sites at once. Returns 0, -ENOMEM, or -ENOSPC past SITES_MAX. */
int sites_reserve(size_t count);

/* Finds a site, or makes one in the room that was reserved. NULL if memory is out. */
struct site *site_get(uintptr_t address);

void sites_each(void (*visit)(struct site *site, void *context), void *context);

/* `sole` is the site's only live hook, or NULL. */
void site_set_routines(struct site *site, struct hit_routines routines, const struct hook *sole);

/* Sends its hits to the general routines. Needs no lock. */
void site_slow_down(struct site *site);

/* Lets threads_wait() tell the hits from now on from those before. */
void site_retag(struct site *site);

/* The same for every site that has this tag. Needs no lock. */
void sites_retag(uint16_t tag);
