/* Writes the changes that plan_batch.c has planned. */
#pragma once

#include "core/patch/build_detour.h"

struct change {
	struct site *site;
	struct build build;    /* what is to stand there, or why it cannot */
	struct detour *before; /* to go back to, if the write fails */
	uint32_t needs;
	bool differs; /* from what stands there now */
	bool frozen;  /* it must stay as it is, for a neighbour's sake */
};

struct batch {
	struct vec changes; /* by falling address */
	struct staging staging;
	bool again, needs_traps;
};

/* Sites that hold a breakpoint now. */
extern size_t trap_site_count;

/* For a patch that is gone with its code. */
void patch_forget(struct site *site);

/* Publishes the detours and writes the text: all of it, or nothing. */
int batch_commit(struct batch *batch);
