/* The text of --help. */
#pragma once

#include "query/subcommands.h"

void print_help(void);
void print_subcommand_help(const struct subcommand *subcommand);
