/* A place to probe: what lies at an address, whether it can be probed, and its name. */
#pragma once

#include "core/modules/clones.h"
#include "core/modules/functions.h"
#include "core/modules/usdt.h"

struct match {
	uintptr_t address;	   /* of the instruction to patch */
	struct module *module;	   /* NULL in generated code */
	struct function *function; /* NULL if none is known there */
	struct module *named_by;   /* whose symbol `symbol` is; an IFUNC may lead into another module */
	const uint8_t *note;	   /* a marker's, in the module's notes */
	struct refusal refusal;
	uint32_t symbol;
	uint32_t origin;	    /* if it was found by its source name: clone_origin() of `symbol`; otherwise 0 */
	uint8_t entry;		    /* hot_site.entry */
	uint8_t inset;		    /* how far `address` lies past the function's start, when the start was asked for */
	uint8_t exit_need;	    /* enum exit_need, once return_safety_check() has seen it */
	bool passes_by_pointer : 1; /* the same: a chain of tail calls from it may go through a pointer, */
	bool lacks_guards : 1;	    /* and not all the functions that read their caller have been looked for */
	bool is_thunk : 1;	    /* it is one that holds a copy of `origin` */
};

static inline bool match_is_go(const struct match *match)
{
	return match->function && match->function->flags & FUNCTION_GO;
}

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
int matches_sort(struct vec *matches);

/* The name to show, in a buffer that the next call reuses unless *lasting is set. */
const char *match_name(const struct match *match, bool *lasting);

/* What it is of the function that was asked for. A clone that was named with its suffix is a function like any. */
enum clone_kind match_clone_kind(const struct match *match);

void match_note(const struct match *match, struct marker_note *note);
