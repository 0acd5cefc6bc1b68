/* All that can be known against a running process without touching it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "query/subcommands.h"

bool check_process(pid_t pid, const struct subcommand *subcommand);
