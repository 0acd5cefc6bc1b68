/* The parts of a detour, which each back end's detour.c writes and common/detour.c puts together. */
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

/* A whole detour for a site in Go code; see arch/go.h. */
void emit_go_detour(struct code *code, const struct detour_request *request, struct detour_layout *layout);

/* In hit.S. */
hit_routine enter_general, inside_general, leave_general;

/* The path's own routines, for a site with this hot_site.entry. Where it has none, the general ones serve. */
struct hit_routines fast_routines(int path, uint8_t entry);
