/* Pairs each call's entry with its exit, and prints one line for it. */
#pragma once

#include "report/view.h"

extern const struct view trace_view;
