/* What the user's handlers give to probe_print(). */
#pragma once

#include "report/view.h"

extern const struct view load_view;
