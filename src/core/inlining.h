/* A probe whose handlers are brief gets routines of its own, with those handlers copied in. */
#pragma once

#include "core/site.h"

/* The routines to use in place of `shared` on a site that has only this hook. Within an operation. */
struct hit_routines inline_handlers(const struct hook *hook, struct hit_routines shared);
