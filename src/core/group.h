/* Makes a probe's hooks out of its matches, and describes them. */
#pragma once

#include "core/reasons.h"
#include "core/resolve.h"
#include "core/site.h"
#include "core/wait.h"

/* Adds a group for each module in `matches` to the front of *groups. Nothing is linked to a site yet. */
int groups_make(struct probe *probe, struct vec *matches, bool guards, struct group **groups);

/* Sets which routines serve the group's hooks, from what the probe's handlers need. */
void group_set_paths(struct group *group);

/* Starts or stops a group's counting and its markers' semaphores. */
void group_switch(struct group *group, bool on);

void hook_refuse(struct hook *hook, int error, const char *why);
uint64_t hook_hits(const struct hook *hook);
enum probe_method hook_method(const struct hook *hook);

/* Fills in as much of `site` as its size says. */
int hook_describe(const struct hook *hook, struct probe_site *site);

#define STRUCT_SIZE_MAX 4096

/* Copies to a caller's struct that starts with its size, which must be at least `least`. */
int copy_out(void *to, const void *from, size_t size, size_t least, const char *type);

void group_add_sites(const struct group *group, struct site_set *set);
void probe_add_sites(const struct probe *probe, struct site_set *set);
