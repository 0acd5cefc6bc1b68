/* The places in a module's code that one function or line of its source was compiled to. */
#pragma once

#include "core/modules/module.h"

/* A line at which a function is entered counts as the first kind. */
enum copy_kind { COPY_OUT_OF_LINE, COPY_INLINED, COPY_OF_LINE };

struct copy {
	uintptr_t address;   /* in the module. Each call or pass comes by one copy's address, once */
	uint64_t identity;   /* the same for all copies of one function or line; never 0 */
	uint64_t die_offset; /* of the subprogram or inlined subroutine that it is, or that has the line */
	uint64_t unit;	     /* tells units apart */
	const char *name;    /* a function's, qualified; it lasts */
	const char *doubt;   /* why the count at this address may be wrong, or NULL */
	enum copy_kind kind;
	bool is_external;
};

struct copies {
	struct vec list;    /* of struct copy */
	const char *doubt;  /* why some may be missing, or NULL */
	bool has_file;	    /* for a line: its file is known */
	unsigned next_line; /* and the first line after it that has code, or 0 */
	bool failed;	    /* memory ran out */
};

#define UNMARKED_DOUBT \
	"the compiler did not mark where its copies start, so one that was unrolled or moved is miscounted"
#define LOOP_DOUBT "an inlined copy starts at the head of a loop, whose turns may be counted as calls"

static inline void copies_add(struct copies *copies, struct copy copy)
{
	copies->failed |= !vec_append(&copies->list, &copy, sizeof copy);
}
