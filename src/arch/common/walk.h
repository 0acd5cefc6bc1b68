/*
 * Walks all that a handler can run, to find the cheapest path that is safe for it. A back end's handler_analysis.c
 * reads the code.
 */
#pragma once

#include "arch/arch.h"
#include "base/hash_map.h"
#include "base/util.h"

struct walk {
	code_reader *read;
	struct hash_map seen;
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

/* What a search needs to know of one instruction. It is all zeros if there is none. */
struct passage {
	uintptr_t target; /* of a direct branch or call, or 0 */
	uint8_t length;
	bool falls_through, is_sought;
};

/* Whether the handler, or what it reaches by direct branches, has an instruction that is sought. */
bool walk_finds(probe_handler *handler, code_reader *read, struct passage (*examine)(struct code_view code));
