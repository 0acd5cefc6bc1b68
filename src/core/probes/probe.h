/* A probe's life, within operations: starting, arming and removal. */
#pragma once

#include "core/hit/hook.h"
#include "core/probes/places.h"

/* NULL if memory is out. One that is never started goes to probe_retire(). */
struct probe *probe_new(const struct probe_opts *opts, bool replaces, bool internal);

/* Attaches it to its first places. *out is set before any handler can run. */
int probe_start(struct probe *probe, const struct places *places, const struct places *assists, struct probe **out);

/* Patches or restores the probe's sites, as its `off` now asks. */
int probe_apply(struct probe *probe);

/* Unlinks the probe and restores its sites. Threads may still be in its handlers. */
int probe_remove(struct probe *probe);

/* The same for a probe that nobody waits for. It is freed once no thread can see it. */
int probe_remove_and_retire(struct probe *probe);

/* Drops every hook and patch in a module that was unloaded. */
void probes_forget_module(struct module *module);

/* Called before a probe that is not our own changes any code. The probe goes on if it fails. */
extern int (*before_arming)(void);

/* Or NULL: called before a probe's sites are restored. */
extern void (*before_disarming)(struct probe *probe);
