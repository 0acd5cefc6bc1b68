/* What a function leaves in one of the result registers of arch/keeper.h, found by following each of its paths. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum last_value {
	LAST_UNTOUCHED = 1,
	LAST_MEANT = 2,	  /* it was made for no other use */
	LAST_USED = 4,	  /* it had another use, and may be the result too */
	LAST_RUBBISH = 8, /* a call has left it undefined */
};

struct last_values {
	unsigned kinds;	     /* on any path that returns */
	bool reads_argument; /* it uses what the register held at the entry */
};

/* Code that cannot be read is taken to mean what it leaves. */
struct last_values last_values(uintptr_t function, uint32_t reg);
