/* The parts of a detour, which each back end's detour.c writes and ours puts together. */
#pragma once

#include "emit.h"

/* Makes room on the stack, and frees the first registers. */
void emit_prologue(struct code *code, const struct detour_request *request);

/* After the prologue: the jump to hot_site.enter, and then `resume`. */
void emit_enter(struct code *code, const struct detour_request *request, struct detour_layout *layout);

/* The displaced instructions, or the way to their replacement. */
void emit_body(struct code *code, const struct detour_request *request, struct detour_layout *layout);

/* A whole detour that counts its hit, and enters a routine only when it cannot. */
void emit_counting(struct code *code, const struct detour_request *request, struct detour_layout *layout);

/* A whole detour with its own copy of request->inline_path's routines. Only with ARCH_INLINES. */
void emit_inline(struct code *code, const struct detour_request *request, struct detour_layout *layout);

/* In hit.S. */
void enter_general(void), inside_general(void), leave_general(void);

/* The path's own routines. Where it has none, the general ones serve. */
struct hit_routines fast_routines(int path);
