#pragma once

#include "report/view.h"

extern const struct view heap_view;
