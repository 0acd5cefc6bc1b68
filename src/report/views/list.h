/* How each function would be patched. */
#pragma once

#include "report/view.h"

extern const struct view list_view;
