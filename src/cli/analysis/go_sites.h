/* What Go code needs beside a target's own sites: its functions' exits, and places in the runtime. */
#pragma once

#include "cli/analysis/found_site.h"
#include "session/messages.h"

/* Appends the exits of each site that waits for its calls to end. Returns false if memory is out. */
bool go_add_exits(struct vec *sites);

/* Refuses what the runtime rules out. Without cgo it keeps the thread pointer for itself, so the vDSO is among that. */
void go_refuse_sites(struct vec *sites);

/* What the agent must know of the runtime for these sites. */
struct go_answer go_runtime_answer(const struct vec *sites);

/* Appends the sites of GO_RUNTIME_NAME. Returns false if memory is out. */
bool go_runtime_sites(struct vec *sites);
