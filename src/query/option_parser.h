/* Parses the words of a command line, and checks that they go together. */
#pragma once

#include "query/options.h"

/* The words must outlive the options, which are to be freed even if this fails. */
bool options_parse(char **words, struct options *options);
void options_free(struct options *options);
