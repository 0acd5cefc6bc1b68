/* For back ends whose registers are named by a prefix and a number. */
#pragma once

#include <stdlib.h>

#include "base/util.h"

/* Returns first + N for the name PREFIXN with N below `count`, or -1. */
static inline int numbered(const char *name, const char *prefix, int first, long count)
{
	const char *digits = name + strnlen(name, strlen(prefix));
	char *end;
	long n;

	if (!starts_with(name, prefix) || *digits < '0' || *digits > '9')
		return -1;
	n = strtol(digits, &end, 10);
	return *end || n >= count ? -1 : first + (int)n;
}
