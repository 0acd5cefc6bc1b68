/* Turns a target into the places that it means. */
#pragma once

#include "base/target.h"
#include "core/functions.h"
#include "core/symbols.h"
#include "core/usdt.h"

struct match {
	uintptr_t address;	   /* of the instruction to patch */
	struct module *module;	   /* NULL in generated code */
	struct function *function; /* NULL if none is known there */
	struct module *named_by;   /* whose symbol `symbol` is; an IFUNC may lead into another module */
	const uint8_t *note;	   /* a marker's, in the module's notes */
	const char *refusal;	   /* why it cannot be probed */
	uint32_t symbol;
	uint8_t error; /* the errno that goes with `refusal` */
	uint8_t entry; /* hot_site.entry */
	uint8_t inset; /* how far `address` lies past the function's start, when the start was asked for */
};

/*
 * Appends the matches in modules newer than `since`, sorted by address and each once. Sets *bound if a plain name was
 * found exported, so that later modules cannot change what it means.
 */
int resolve_target(const struct target *target, uint64_t since, struct vec *matches, bool *bound);

int resolve_address(uintptr_t address, struct vec *matches);

/* The match for a function's entry. */
struct match match_function(struct module *module, struct function *function);

bool matches_sort(struct vec *matches);

/* The name to show, in a buffer that the next call reuses unless *lasting is set. */
const char *match_name(const struct match *match, bool *lasting);

void match_note(const struct match *match, struct marker_note *note);

bool target_covers(const struct target *target, const struct module *module);

/* In suggest.c: fails with ENOENT, and with the reason and near matches in the message. */
int fail_no_match(const struct target *target);
