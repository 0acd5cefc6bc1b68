/*
 * Goes through a unit's DIEs several times faster than libdw, which looks up each one's abbreviation and sizes its
 * attributes anew. This only steps over attributes; libdw still reads those that are wanted.
 */
#pragma once

#include "source/values/dies.h"

enum skimmed_attribute {
	SKIMMED_NAME,
	SKIMMED_ORIGIN, /* or specification */
	SKIMMED_DECLARATION,
	SKIMMED_SIZE,
	SKIMMED_LINE,
	SKIMMED_CONSTANT,
	SKIMMED_LOCATION,
	SKIMMED_SIBLING,
	SKIMMED_COUNT,
};

struct skimmed {
	Dwarf_Die die;
	int tag;
	size_t depth; /* 1 for the unit's own children */
	unsigned present;
	Dwarf_Attribute attributes[SKIMMED_COUNT];
};

/* The DIE's own, or NULL. */
static inline Dwarf_Attribute *skimmed_attribute(struct skimmed *skimmed, enum skimmed_attribute which)
{
	return skimmed->present & 1U << which ? &skimmed->attributes[which] : NULL;
}

enum skim_next { SKIM_INTO, SKIM_PAST, SKIM_STOP };
typedef enum skim_next skim_visitor(struct skimmed *skimmed, void *context);

/* Visits parents first. Returns false if it stopped early: for the visitor, or at what it could not read. */
bool skim_unit(Dwarf_Die *unit, skim_visitor *visit, void *context);
