/* A place to probe: what lies at an address, whether it can be probed, and its name. */
#pragma once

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

/* The match for a function's entry. */
struct match match_function(struct module *module, struct function *function);

/* The same for any address in a module whose functions are loaded, and for any address at all. */
struct match match_inside(struct module *module, uintptr_t address);
int match_address(uintptr_t address, struct match *match);

/* The first reason stands. */
struct match match_refused(struct match match, int error, const char *why);

/* Appends it, refused if its module must be left alone. */
int match_add(struct vec *matches, struct match match);

/* By address, and each once, under its plainest name. */
bool matches_sort(struct vec *matches);

/* The name to show, in a buffer that the next call reuses unless *lasting is set. */
const char *match_name(const struct match *match, bool *lasting);

void match_note(const struct match *match, struct marker_note *note);
