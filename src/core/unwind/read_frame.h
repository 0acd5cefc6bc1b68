/*
 * musl has neither unwind tables nor frame pointers. So a frame's layout is read off its code: from what lies between
 * the pc and a return, or else, in a function that never returns, from the pushes before it.
 */
#pragma once

#include "core/unwind/frame_code.h"

/* Whether code that no table covers is read so. Elsewhere it is taken to keep a frame pointer. */
extern bool frames_are_read;

/* Gives CODE_TABLE, and then makes up code->fde; CODE_BASE; or CODE_CHAIN if it cannot tell. */
enum code_kind frame_read(uintptr_t pc, bool is_stopped, struct frame_code *code);
