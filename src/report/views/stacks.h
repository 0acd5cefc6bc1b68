/* Names the frames of the collected stacks, merges those that then read the same, and ranks them. */
#pragma once

#include "report/view.h"

extern const struct view stacks_view;
