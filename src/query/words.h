/* The ways that words arrive other than as arguments: in a variable, or in a file. */
#pragma once

#include "base/vec.h"

/* Splits text in place as a shell would, with no expansion. Lists the words as char *, with a final NULL. */
bool words_split(char *text, struct vec *words);

/* Reads a file of targets, as people save it, into NUL-separated lines. A line with no target is left empty. */
bool words_read_lines(const char *path, struct vec *lines);
