/* A probe whose handlers are brief gets routines of its own, with those handlers copied in. */
#pragma once

#include "core/hit/hook.h"

/* The routines to use in place of `shared` on a site that has only this hook. Within an operation. */
struct hit_routines inline_handlers(const struct hook *hook, struct hit_routines shared);

/* The site is getting a hook. If it lies in a handler, no copy of that runs any more. */
void inline_handlers_avoid(const struct site *site);
