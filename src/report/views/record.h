/* Writes a recording, in the format that docs/recording.md fixes. */
#pragma once

#include "report/view.h"

extern const struct view record_view;
