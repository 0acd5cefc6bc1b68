/* Compiles the options' expressions for each site that was found. */
#pragma once

#include "session/catalog.h"

/*
 * Sorts the sites. Those that cannot be asked are refused. Returns false with a complaint if a part
 * of an expression has no meaning at any site of some target.
 */
bool compile_questions(struct catalog *catalog, struct vec *sites);
