/* The message behind probe_last_error(). */
#pragma once

#include <errno.h>

#include "base/util.h"

/* Small, because the library must fit the loader's spare static TLS when it is loaded late. */
#define MESSAGE_SIZE 400

/* Sets this thread's message and returns -error. */
int fail(int error, const char *format, ...) PRINTF_LIKE(2);

/* Adds to the message. */
void fail_more(const char *format, ...) PRINTF_LIKE(1);

int out_of_memory(void);
