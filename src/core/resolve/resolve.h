/* Turns a target into the places that it means. */
#pragma once

#include "base/target_syntax.h"
#include "core/resolve/match.h"

/*
 * Appends the matches in modules newer than `since`, sorted by address and each once. Sets *bound if a plain name was
 * found exported, so that later modules cannot change what it means. If it is set already, only those that dlmopen()
 * has put in other namespaces are searched. A function's name gives its clones and pieces too; see match_clone_kind().
 * A line of source has no matches here.
 */
int resolve_target(const struct target *target, uint64_t since, struct vec *matches, bool *bound);

int resolve_address(uintptr_t address, struct vec *matches);

bool target_covers(const struct target *target, const struct module *module);

/* Whether a module that is loaded later could match. A module that is named and loaded has had its say. */
bool target_may_match_later(const struct target *target);

/* The first match of a target of our own. Fails if there is none. */
int resolve_one(const char *text, struct match *match);

/* Whether it covers the module only as libc's stand-in: a static program, musl, or a part of glibc before 2.34. */
bool target_means_libc_in(const struct target *target, const struct module *module);
