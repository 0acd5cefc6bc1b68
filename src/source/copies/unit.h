/* What one unit of DWARF says about its code: its functions, their inlined copies, and its rows of lines. */
#pragma once

#include <elfutils/libdw.h>

#include "source/copies/code_flow.h"
#include "source/copies/copy.h"

#define NO_INSTANCE SIZE_MAX
#define MISSING_UNITS_DOUBT "a .dwo file is missing, so the copies that it describes are left out"

/* A subprogram or an inlined subroutine. Those inside it follow it. */
struct instance {
	Dwarf_Die die;
	const char *name; /* or NULL */
	size_t parent;	  /* what it was inlined into, or NO_INSTANCE */
	size_t host;	  /* the subprogram whose code it is part of, which may be itself */
	bool has_code;	  /* false for a declaration, an abstract function, and what the linker dropped */
};

struct unit {
	struct module *module;
	Dwarf_Die die;
	struct vec instances;

	/* From unit_read_rows() on. */
	Dwarf_Lines *rows;
	size_t row_count;
	bool has_marks; /* gcc has put a row at the start of each statement and inlined call, in every copy of it */
};

struct position {
	const char *file; /* "" if it is unknown */
	int line, column;
};

struct row {
	uintptr_t address; /* in the module */
	struct position position;
	bool is_statement, is_end;
};

/* Returns false if memory ran out. The instances last until the next call at least. */
bool unit_read_instances(struct unit *unit);
void unit_read_rows(struct unit *unit);

static inline struct instance *unit_instance(const struct unit *unit, size_t index)
{
	return VEC_AT(&unit->instances, struct instance, index);
}

struct row unit_row(const struct unit *unit, size_t index);

/* The subprogram whose code holds an address, or NO_INSTANCE. */
size_t unit_host_at(const struct unit *unit, uintptr_t address);

bool unit_is_optimised(struct unit *unit, const struct instance *instance);

/* Where its function is declared, and where an inlined one is called. */
struct position instance_declared_at(struct instance *instance);
struct position instance_called_at(struct instance *instance);

/* Where it is entered, if DWARF says so; or else where its first range starts; or 0. */
uintptr_t instance_entry(const struct unit *unit, struct instance *instance);

/* How far an address is from its code and its entry. */
uint64_t instance_distance(const struct unit *unit, struct instance *instance, uintptr_t address);

/* Appends struct code_range. */
bool instance_ranges(const struct unit *unit, struct instance *instance, struct vec *ranges);

/* Files are compared by their last components, since each unit spells a path in its own way. */
bool is_same_position(struct position a, struct position b);
