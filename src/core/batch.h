/* The changes that patch.c plans, and commit.c writes. */
#pragma once

#include "core/build.h"

struct change {
	struct site *site;
	struct build build;    /* what is to stand there, or why it cannot */
	struct detour *before; /* to go back to, if the write fails */
	uint32_t wish;
	bool differs; /* from what stands there now */
	bool frozen;  /* it must stay as it is, for a neighbour's sake */
};

struct batch {
	struct vec changes; /* by falling address */
	struct staging staging;
	bool again, needs_traps;
};

/* Publishes the detours and writes the text: all of it, or nothing. */
int batch_commit(struct batch *batch);
