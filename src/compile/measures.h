/* Compiles --by, --sum and --hist. */
#pragma once

#include "compile/compilation.h"

/* The keys become the first columns. */
bool add_measures(struct compilation *compilation);
