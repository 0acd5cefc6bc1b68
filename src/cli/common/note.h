/* What the command tells the user besides its report. */
#pragma once

#include "base/util.h"

/* Prints "probe: ..." to standard error, with control characters escaped. */
void note(const char *format, ...) PRINTF_LIKE(1);
