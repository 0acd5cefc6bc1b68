/* The calls of each function. */
#pragma once

#include "report/view.h"

extern const struct view count_view;
