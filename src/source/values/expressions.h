/* Translates DWARF's location expressions into nodes. */
#pragma once

#include "core/modules/module.h"
#include "language/scope.h"
#include "source/values/dies.h"

/* Where the program stands when an expression is worked out. */
struct code_point {
	struct module *module;
	Dwarf *dwarf;
	uint64_t pc;		       /* as the file has it */
	const struct node *cfa;	       /* the canonical frame address, or null */
	const struct node *frame_base; /* or null */
	bool is_call_entry;	       /* registers are as the call left them */
	bool is_first_moment;	       /* of a function or an inlined copy: none of its statements has run */
	bool is_in_prologue;	       /* a place that is given for the whole function may not be filled yet */
	bool has_left_frame;	       /* the places in memory that DWARF gives by a register are stale */
};

struct expression {
	Dwarf_Attribute *attribute; /* that it came from, or NULL */
	const Dwarf_Op *steps;
	size_t count;
};

/*
 * Appends `size` bytes of an object, by an expression that has no DW_OP_piece. What cannot be followed is null. If
 * `only_arguments`, so is whatever is read from a register or a stack slot that no argument can be in.
 */
void expression_add_piece(const struct code_point *point, struct expression expression, uint64_t size,
			  bool only_arguments, struct location *location);

/* What such an expression computes, or what the register holds that it names. */
const struct node *expression_value(const struct code_point *point, struct expression expression);

/* Appends constant bytes. */
void location_add_bytes(struct location *location, const void *bytes, uint64_t size);

const struct node *module_address_node(const struct module *module, uint64_t file_address);

/* For an offset into the module's thread-local data. */
const struct node *thread_address_node(const struct module *module, const struct node *offset);
