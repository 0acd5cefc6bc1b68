/*
 * How the command reports an error: a function returns complain(), which is false and keeps the message, and its
 * callers pass that on. Only main() prints it.
 */
#pragma once

#include "base/util.h"

#define COMPLAINT_SIZE 1200

/* To add to a message, pass last_complaint() as an argument. */
#define complain(...) (keep_complaint(__VA_ARGS__), has_complained())

void keep_complaint(const char *format, ...) PRINTF_LIKE(1);

/* So that static analysis sees the result, and a caller may ignore it. */
static inline bool has_complained(void)
{
	return false;
}

/* Shows the text, with a caret under byte `at`. */
bool complain_at(const char *text, size_t at, const char *why);

/* This thread's. */
const char *last_complaint(void);
