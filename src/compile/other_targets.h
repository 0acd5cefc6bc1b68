/* Compiles what concerns the targets of --under and --until. */
#pragma once

#include "compile/compilation.h"

/* For a site of --under: it puts the terms that it knows. */
bool add_under_terms(struct compilation *compilation);

/* For a site at either end of a pair: its side of --match, if there is one. It comes before all else. */
bool add_match(struct compilation *compilation, bool is_end);

/*
 * For a finished question at either end of a pair. The last of a start's steps run at the end's site, so that takes the
 * path which they need. Complains of a start that comes too late for that.
 */
bool settle_pair_path(struct question *question);
