/* Tells whether a call that failed set errno, or only left it as it was. */
#pragma once

#include "report/view.h"

/*
 * A call that changed errno set it. One that stored the value that was there leaves no sign, and we may not plant
 * another for it to overwrite. For libc, POSIX says what it did.
 */
enum errno_origin {
	ERRNO_NOT_SET, /* as far as anything shows */
	ERRNO_SET,
	ERRNO_STILL, /* it is unchanged, at a value that an earlier call of the function has set */
};

enum errno_origin errno_origin_of(struct reporter *reporter, uint32_t function, bool returned_null, int before,
				  int after);

/* For how many of the function's calls nothing could tell, so that errno was not shown. */
uint64_t errno_unknown_origins(const struct reporter *reporter, uint32_t function);
