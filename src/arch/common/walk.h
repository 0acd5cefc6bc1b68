/*
 * Walks all that a handler can run, to find the cheapest path that is safe for it. A back end's handler.c reads the
 * code.
 */
#pragma once

#include "arch/arch.h"
#include "base/map.h"
#include "base/util.h"

struct walk {
	code_reader *read;
	struct map seen;
	struct vec pending; /* of the back end's points: an address, and what is known there */
	size_t point_size;
};

/*
 * Follows the code from a point until it stops or comes to where it has been, and returns the dearest path that it
 * needs.
 */
typedef int walk_runner(struct walk *walk, const void *point);

int walk_handler(code_reader *read, walk_runner *run, const void *start, size_t point_size);

/* Notes a branch's target. That moves the points, so a runner works on a copy of its own. */
bool walk_later(struct walk *walk, const void *point);

enum visit { VISIT_FIRST, VISIT_AGAIN, VISIT_TOO_MANY };

/* `key` is not 0, and differs for points that have to be walked apart. */
enum visit walk_visit(struct walk *walk, uint64_t key);
