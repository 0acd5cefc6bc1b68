/* The probes that are attached, oldest first. */
#pragma once

#include "core/hit/hook.h"

extern struct probe *probes;

/* Set by a handler that changed a probe's `off`, for the next operation. */
extern bool probes_changed;

/* The switch over all probes but our own. */
extern bool probes_all_off;

/* How many of them wait for modules, for their targets or to guard what those hold. */
extern size_t pending_probes;

bool probe_is_attached(const struct probe *probe);

/* Adding cannot fail, once the probe has been reserved a place. */
int probe_list_reserve(const struct probe *probe);
void probe_list_add(struct probe *probe);
void probe_list_remove(struct probe *probe);
