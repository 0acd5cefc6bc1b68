/* A recording's totals for each function, as a table or as JSON. */
#pragma once

#include "report/recording/reading.h"

extern const struct reading_format call_table_format;
