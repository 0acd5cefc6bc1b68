/* The seam for reading a program's values: where its calling convention puts them, and what DWARF calls registers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum scalar_class {
	CLASS_INTEGER = 1,
	CLASS_FLOAT = 2, /* an IEEE number of any size */
	CLASS_LONG_DOUBLE = 4,
	CLASS_VECTOR = 8,
};

/* What calling conventions ask about a type. */
struct value_shape {
	enum {
		SHAPE_UNKNOWN,
		SHAPE_SCALAR,
		SHAPE_COMPLEX,
		SHAPE_AGGREGATE,
		SHAPE_BY_REFERENCE, /* a C++ object that may not be copied as bytes */
	} form;
	uint64_t size, alignment;
	bool is_packed;		 /* a member is not aligned */
	uint8_t classes;	 /* of all the scalars in it */
	uint8_t word_classes[2]; /* of those in its first and its second 8 bytes */

	/* If it is small and filled by scalars of one class and size, as a lone scalar is. Otherwise both are 0. */
	uint8_t element_size, element_count;
};

#define PLACEMENT_PARTS 10

/* A value's bytes, from its first. Those past the last part cannot be read. */
struct placement {
	bool is_indirect; /* the one part holds the value's address */
	size_t count;
	struct value_part {
		enum part_home {
			HOME_NONE,
			HOME_ARGUMENT, /* probe_arg(at), at the entry */
			HOME_STACK,    /* `at` bytes from probe_arg(PROBE_REGISTER_ARGS) */
			HOME_RESULT,   /* probe_retval() */
			HOME_REGISTER, /* the one that DWARF numbers `at` */
		} home;
		uint64_t at, size;
		bool is_from_entry; /* for a result's address, which only the entry has */
	} parts[PLACEMENT_PARTS];
};

/* What a call's earlier values have used up. It starts as zeros. */
struct call_state {
	unsigned integers, floats, vectors;
	uint64_t stack;
	bool is_lost; /* one of them could not be placed, so no later one can */
};

/* A result, if there is one, is placed first, and then each parameter in order. `placement` starts as zeros. */
void arch_place_result(struct call_state *call, const struct value_shape *shape, struct placement *placement);
void arch_place_parameter(struct call_state *call, const struct value_shape *shape, struct placement *placement);

static inline void placement_add(struct placement *placement, enum part_home home, uint64_t at, uint64_t size)
{
	if (placement->count < PLACEMENT_PARTS)
		placement->parts[placement->count++] = (struct value_part){home, at, size};
}

struct dwarf_register {
	char name[8];	    /* for arch_register_number() */
	int argument;	    /* its number for probe_arg(), or -1 */
	bool is_vector;	    /* it has at least 16 bytes */
	bool widens_floats; /* it holds a float as a double */
};

/* Returns false if a hit cannot read that register. */
bool arch_dwarf_register(uint64_t number, struct dwarf_register *found);

/* From the stack pointer to probe_arg(PROBE_REGISTER_ARGS). */
int64_t arch_stack_arguments_offset(void);

/* What an instruction does with the register in which an integer was returned. */
enum result_use { RESULT_UNTOUCHED, RESULT_OVERWRITTEN, RESULT_MAY_BE_READ, RESULT_READ, RESULT_RETURNED };
enum result_use arch_result_use(const uint8_t *code, size_t size);

/* Go's register convention. It has no registers where Go is not probed. */
extern const struct go_convention {
	uint8_t integer_count, float_count;
	uint8_t first_float;	     /* as DWARF numbers it; the others follow */
	uint8_t stack_offset;	     /* from probe_arg(PROBE_REGISTER_ARGS) to the first value on the stack */
	uint16_t integer_places[16]; /* in struct frame */
} go_convention;

/* What an instruction of Go code does, from the text that arch_disassemble() gives. */
enum go_effect {
	GO_USES_FIRST_FLOAT = 1,
	GO_SETS_RESULT = 2,   /* all of the first integer register */
	GO_SPOILS_RESULT = 4, /* it may set only the lowest bits of that */
	GO_RETURNS = 8,
};
unsigned arch_go_effects(const char *text);
