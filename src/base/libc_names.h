/* What the C libraries' modules are called. */
#pragma once

#include "base/util.h"

#define GLIBC_NAME "libc.so.6"

/* musl's libc is its loader too. Distributions differ in which of its names is the file's, and which the soname. */
static inline bool names_musl(const char *name)
{
	return starts_with(name, "ld-musl-") || starts_with(name, "libc.musl-") || strcmp(name, "libc.so") == 0;
}

static inline bool names_libc(const char *name)
{
	return strcmp(name, GLIBC_NAME) == 0 || names_musl(name);
}

/* Before 2.34, these held functions that are now in glibc's main library. */
static inline bool names_former_libc_part(const char *name)
{
	return strcmp(name, "libpthread.so.0") == 0 || strcmp(name, "libdl.so.2") == 0 ||
	       strcmp(name, "librt.so.1") == 0 || strcmp(name, "libutil.so.1") == 0;
}
