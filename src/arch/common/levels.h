/* For a back end whose fast routines come in three levels, by how much a handler may do. Its handler.c says exactly. */
#pragma once

#include "arch/hot.h"

/* clang-format off */
#define BARE 0
#define LEAN 1
#define LIGHT 2

/* From the back end's macros ENTER, ENTER_RETURN and LEAVE. */
.macro ROUTINES_OF_EVERY_LEVEL
	ENTER enter_bare,PATH_BARE,BARE
	ENTER enter_lean,PATH_LEAN,LEAN
	ENTER enter_light,PATH_LIGHT,LIGHT
	ENTER_RETURN enter_bare_return,PATH_BARE_RETURN,BARE
	ENTER_RETURN enter_lean_return,PATH_LEAN_RETURN,LEAN
	ENTER_RETURN enter_light_return,PATH_LIGHT_RETURN,LIGHT
	LEAVE leave_bare,PATH_BARE_RETURN,BARE
	LEAVE leave_lean,PATH_LEAN_RETURN,LEAN
	LEAVE leave_light,PATH_LIGHT_RETURN,LIGHT
.endm
	/* clang-format on */
