/* Puts a probe's hooks on their sites and takes them off. These take the groups from `first` up to `end`. */
#pragma once

#include "core/hit/hook.h"
#include "core/probes/places.h"

/*
 * What must be done before a breakpoint is set. It takes probes of our own, so it lies in a higher folder and is passed
 * down. This is the one recursion, and it ends because those probes never take a trap.
 */
extern void (*before_first_trap)(void);

/* Gives the probe groups for these places and their assists, patched if it is armed. With `strict`, one refusal fails
 * the whole. */
int hooks_install(struct probe *probe, const struct places *places, const struct places *assists, bool strict);

/* Brings their sites' text in line with the probe's `armed`. */
int hooks_patch(struct probe *probe, struct module_hooks *first, struct module_hooks *end, bool strict);

/* Refuses those of an armed probe's hooks that have a trap, and restores their sites. `dropped` hears of each. */
int hooks_drop_traps(struct probe *probe, struct refusal refusal,
		     void (*dropped)(const struct hook *hook, void *context), void *context);

/* Starts or stops their counts and semaphores, and picks their sites' routines again. */
void hooks_switch(struct module_hooks *first, struct module_hooks *end, bool on);

/* Once all its sites are patched: lets calls count on its exits. */
void hooks_start_watching(struct probe *probe);

void hooks_unlink(struct module_hooks *first, struct module_hooks *end);
