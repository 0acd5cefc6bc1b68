/* Finds where a line of source starts, in every copy of it. */
#pragma once

#include "source/copies/copy.h"

/* Appends them. `file` matches a path by its last components. A line with several statements means its first. */
void find_line_copies(struct module *module, const char *file, unsigned line, struct copies *copies);

/* Takes out each `.`, each `..` with the folder before it, and doubled slashes. A leading `..` goes too. */
void simplify_path(char *path);

/* In whole components. */
bool path_ends_with(const char *path, const char *tail);
