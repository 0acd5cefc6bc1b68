/*
 * How the library reports an error: a function returns fail(), which is a negative errno and sets the message behind
 * probe_last_error(), and its callers pass that result on. The folders below this one have no messages. They return a
 * negative errno as a system call does, or NULL or false as an allocator does.
 *
 * That one site cannot be probed is no error yet, since a glob skips it. It is kept as a struct refusal, which becomes
 * an error where a target needs that site.
 */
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

struct refusal {
	const char *why; /* a string constant, or NULL if nothing is refused */
	int error;
};

/* As a refusal's error: the target does not need this site, which is only listed as skipped. */
#define ONLY_LISTED ECANCELED

#define NOT_REFUSED ((struct refusal){0})

/* `why` may be NULL. */
static inline struct refusal refuse(int error, const char *why)
{
	return (struct refusal){why, error};
}
