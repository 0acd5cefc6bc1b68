/*
 * Where a loop starts at a function's first instruction, each pass comes to the probe as a call does. A hit tells them
 * apart by the return address, which the first one diverts, or by watching the exits; so one of these must be possible.
 */
#pragma once

#include "core/resolve/exit_assists.h"

enum entry_loop { LOOP_NONE, LOOP_TOLD_APART, LOOP_COUNTED };

/* Appends the struct found_assist that telling them apart needs, unless `assists` is NULL. */
enum entry_loop entry_loop_at(const struct match *match, enum exit_need everywhere, struct vec *assists);
