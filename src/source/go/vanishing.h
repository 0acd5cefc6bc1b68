/*
 * Go keeps no record of an inlined copy that needed no instruction of its own, nor of which functions it may inline.
 * But it inlines such a function at every direct call. So a small one that nothing calls directly is suspect.
 */
#pragma once

#include "core/modules/functions.h"

#define VANISHED_DOUBT \
	"nothing calls it directly, so Go may have inlined calls of it and left no record; build with -gcflags=all=-l"

/* For a function with FUNCTION_GO that has no recorded copy. */
bool go_copies_may_have_vanished(const struct module *module, const struct function *function);
