/* Unwinders know the return stubs only while we stand in for the loader, so no stack may keep one after a session. */
#pragma once

#include <stddef.h>

/* Once no return probe is left: gives the open calls their real return addresses back. Returns how many it cannot. */
size_t unstub_open_calls(void);
