/*
 * Chooses how each function's returns are seen. A return stub is the default. A function that looks at its return
 * address, as dlsym() does, is watched at its exits, and so are all in some programs. When a function with a stub may
 * tail-call such a one, a guard at its entry puts the real return address back.
 */
#pragma once

#include "core/resolve/exit_assists.h"

/*
 * Sets each match's exit_need, or gives it a refusal, and adds the struct found_assist that they need. `everywhere` is
 * what own_exit_need() says in their process.
 */
int return_safety_check(struct vec *matches, enum exit_need everywhere, struct vec *assists);

/*
 * For a probe with a match that passes by pointer: adds the guards for modules that came after this serial, and sets
 * `lacks_guards` if that cannot be done for all.
 */
int return_safety_extend(uint64_t since, struct vec *assists, bool *lacks_guards);

/*
 * Adds the addresses at which tail calls from the match's function may come to one that reads its caller. Returns false
 * if they may come to any.
 */
bool return_safety_reach(const struct match *match, struct hash_map *readers);

/* Makes that choice for one match, and no more. */
void return_safety_preview(struct match *match, enum exit_need everywhere);
