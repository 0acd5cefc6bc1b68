/* Prints a profile. Each function reports its own failure, and the profile's, in `out->error`. */
#pragma once

#include "formats/pprof.h"
#include "query/subcommands.h"

/* The formats that need no help from the caller: FORMAT_FOLDED, FORMAT_SVG and FORMAT_PPROF. */
void profile_print(const struct profile *profile, const struct profile_legend *legend, enum format format,
		   struct out *out);

enum row_identity {
	ROW_FOR_LINES, /* for text: stacks that differ in a line are different rows */
	ROW_FOR_NAMES, /* for JSON: stacks with the same functions are one row, with the lines that they share */
};

/*
 * For text and JSON, whose rows are the caller's own. Returns struct sample, by falling `weight`, without those that
 * are all zeros. The caller frees the vector.
 */
struct vec profile_rows(struct profile *profile, size_t weight, enum row_identity identity, struct out *out);

/* One indented line for each frame, from the innermost out. */
void profile_print_stack(const struct profile *profile, uint32_t stack, struct out *out);

/* The names of a stack's functions as a JSON array, from the innermost out. */
void profile_print_names_json(const struct profile *profile, uint32_t stack, struct out *out);

/* The member "frames", which is that array; and "sources" beside it, if a frame has a file. */
void profile_print_stack_json(const struct profile *profile, uint32_t stack, struct out *out);
