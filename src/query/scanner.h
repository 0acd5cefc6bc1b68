/* What the parsers of specs, filters and options share: tokens, and complaints that point at the fault. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "query/value_spec.h"

struct scanner {
	const char *text, *at;
};

/* Each of these skips blanks, and takes its token only if that is what comes next. */
bool scan(struct scanner *scanner, const char *token);
bool scan_name(struct scanner *scanner, char name[NAME_SIZE]);
bool scan_integer(struct scanner *scanner, uint64_t *value);   /* decimal, 0x hex or 0o octal */
bool scan_number(struct scanner *scanner, long double *value); /* may have a fraction */
bool scan_unit(struct scanner *scanner, long double *ns);      /* ns, us, ms or s: scales the value */
bool scan_end(struct scanner *scanner);

/* Complains of what comes next. */
bool scan_fail(struct scanner *scanner, const char *why);

/* ENOENT as 2, or 0; and the other way, or NULL. */
int errno_number(const char *name);
const char *errno_name(int number);
