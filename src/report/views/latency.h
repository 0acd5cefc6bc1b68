/* Each function's total time and percentiles, and the histograms of the first few. */
#pragma once

#include "report/view.h"

extern const struct view latency_view;
