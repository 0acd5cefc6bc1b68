/* A flame graph as one SVG file. It reads without its script, which adds zoom and search. */
#pragma once

#include "formats/calltree.h"

void calltree_print_svg(const struct calltree *tree, struct out *out, const char *title, bool is_time);
