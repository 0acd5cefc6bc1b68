/* Decides whether a replacement needs a keeper (see arch/keeper.h), and what that must keep. */
#pragma once

#include "core/resolve/match.h"

/* Sets *entry to a keeper for this replacement of the matched function, or to NULL if none is needed. */
int keeper_find(const struct match *match, void *replacement, void **entry);
