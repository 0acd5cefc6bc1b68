/* Makes a probe's hooks out of its places, and describes them. */
#pragma once

#include "core/hit/grace_period.h"
#include "core/patch/build_detour.h"
#include "core/probes/places.h"

/* Adds a group for each module in `places` to the front of *groups. Nothing is linked to a site yet. */
int hooks_make(struct probe *probe, const struct places *places, struct module_hooks **groups);

/* Sets which routines serve the group's hooks, from what the probe's handlers need. */
void group_set_paths(struct module_hooks *group);

/* Starts or stops a group's counting and its markers' semaphores. */
void group_switch(struct module_hooks *group, bool on);

/* Puts a hook on its site's list, and takes it off. */
void site_link(struct hook *hook);
void site_unlink(struct hook *hook);

/* Picks the site's routines after its hooks, or their state, changed. */
void site_refresh(struct site *site);

void hook_refuse(struct hook *hook, struct refusal refusal);
struct refusal hook_refusal(const struct hook *hook);
uint64_t hook_hits(const struct hook *hook);
enum probe_method hook_method(const struct hook *hook);

/* What its site would move, and its detour, at the addresses of its module's file. */
void hook_code(const struct hook *hook, struct site_code *code);

/* The part of a site's description that is known before it has a hook. */
struct probe_site site_description(const struct module *module, uintptr_t address, const char *name);

/* Fills in as much of `site` as its size says. */
int hook_describe(const struct hook *hook, struct probe_site *site);

#define STRUCT_SIZE_MAX 4096

/* Copies to a caller's struct that starts with its size, which must be at least `least`. */
int copy_out(void *to, const void *from, size_t size, size_t least, const char *type);

void group_add_sites(const struct module_hooks *group, struct site_set *set);
void probe_add_sites(const struct probe *probe, struct site_set *set);
