/* The copies and pieces that a compiler makes of a function, which it names by adding suffixes. */
#pragma once

#include <stddef.h>

enum clone_kind {
	CLONE_NONE,
	CLONE_RENAMED, /* the function itself, as parse.llvm.123 */
	CLONE_CHANGED, /* a whole copy with other arguments, as parse.isra.0 */
	CLONE_PIECE,   /* what is left of it after its first lines, as parse.part.0 */
	CLONE_OTHER,   /* never called, or only another name: parse.cold, parse.localalias */
};

/* Also gives the length of the name without those suffixes. `stem` may be NULL. */
enum clone_kind clone_kind(const char *name, size_t *stem);

/* The length of what a function and its clones have in common. That keeps a suffix that tells namesakes apart. */
size_t clone_identity_length(const char *name);
