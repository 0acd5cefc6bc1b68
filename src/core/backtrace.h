/* Walks this thread's stack. */
#pragma once

#include <stdbool.h>

bool is_in_signal_handler(void);
