/* Turns a target into the places that it means. */
#pragma once

#include "base/target.h"
#include "core/match.h"

/*
 * Appends the matches in modules newer than `since`, sorted by address and each once. Sets *bound if a plain name was
 * found exported, so that later modules cannot change what it means.
 */
int resolve_target(const struct target *target, uint64_t since, struct vec *matches, bool *bound);

int resolve_address(uintptr_t address, struct vec *matches);

bool target_covers(const struct target *target, const struct module *module);

/* In suggest.c: fails with ENOENT, and with the reason and near matches in the message. */
int fail_no_match(const struct target *target);
