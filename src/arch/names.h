/* For back ends whose registers are named by a prefix and a number. */
#pragma once

#include "base/util.h"

/* Returns first + N for the name PREFIXN with N below `count`, or -1. */
static inline int numbered_register(const char *name, const char *prefix, int first, long count)
{
	const char *digits = name + strnlen(name, strlen(prefix));
	long n = 0;

	if (!starts_with(name, prefix) || *digits < '0' || *digits > '9')
		return -1;
	for (; *digits >= '0' && *digits <= '9' && n < count; digits++)
		n = 10 * n + (*digits - '0');
	return *digits || n >= count ? -1 : first + (int)n;
}
