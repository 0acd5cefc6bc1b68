/* How each option is written, and what it is for. */
#pragma once

#include "query/subcommands.h"

struct flag_words {
	const char *name, *letter;
	const char *value, *help; /* for --help */
	const char *expects;	  /* for a complaint; NULL if it takes no value */
	bool repeats;
	bool is_optional; /* so its value must be attached with =, or be a number */
};

extern const struct flag_words flags[FLAGS];
extern const char *const format_names[FORMATS];
