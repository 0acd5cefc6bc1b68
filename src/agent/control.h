#pragma once

#include "session/control.h"

/* It starts with a struct control. */
extern char control_area[CONTROL_AREA_BYTES];
