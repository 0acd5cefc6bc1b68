/* A probe's life, within operations: attaching, arming, following modules, and removal. */
#pragma once

#include "core/site.h"

extern struct probe *probes;

/* Set by a handler that changed a probe's `off`, for the next operation. */
extern bool probes_changed;

/* The switch over all probes but our own. */
extern bool probes_all_off;

/* How many of them wait for modules. */
extern size_t pending_probes;

bool probe_is_attached(const struct probe *probe);

struct attach_request {
	const char *target;
	struct probe_opts opts;
	void *replacement, **original;
	bool internal;
	struct probe **out;
};

int probe_create(const struct attach_request *request);

/* Looks for a pending probe's target in the modules that are new to it. */
int probe_extend(struct probe *probe);

/* Patches or restores the probe's sites, as its `off` now asks. */
int probe_apply(struct probe *probe);

/* Unlinks the probe and restores its sites. Threads may still be in its handlers. */
int probe_remove(struct probe *probe);

/* In retire.c. Frees a removed probe at once, or once no thread can see it; and likewise groups. */
extern struct probe *retired_probes;
void probe_free(struct probe *probe);
void probe_retire(struct probe *probe);
void group_retire(struct group *group);
void free_retired(void);

/* In counters.c. A probe with thread_counters has its set until it is freed. */
int counter_set_take(struct probe *probe);
void counter_set_release(const struct probe *probe);

/* In handlers.c. Decides which detour each of the probe's handlers needs. */
void probe_classify(struct probe *probe);
int probe_check_callbacks(const struct probe *probe);
bool probe_runs_code_of(const struct probe *probe, const struct module *module);

/* In api.c. Whether this thread is in a handler, or in a callback of an operation. */
bool handler_runs_above(void *caller_sp);

/* Our own frame is left out, or a large one would seem to lie below a handler that was left by longjmp. */
#define called_from_handler() handler_runs_above(__builtin_dwarf_cfa())

/* In upkeep.c. Runs `work`, which may be NULL, as an operation with the probes and modules up to date. */
int with_probes(int (*work)(void *), void *context);

/* Starts watching dlopen(), unless that is done already. */
int watch_loader(void);
