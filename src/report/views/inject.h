/* The calls of each function, and how many of them were failed or delayed. */
#pragma once

#include "report/view.h"

extern const struct view inject_view;
