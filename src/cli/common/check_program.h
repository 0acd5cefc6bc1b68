/* Says beforehand why a program cannot be probed, since the loader would ignore the agent without a word. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "query/subcommands.h"
#include "session/program_kind.h"

/* Exit statuses, as in a shell. */
enum { CANNOT_RUN = 126, NOT_FOUND = 127 };

/*
 * Finds a command as a shell would, and checks that it can be probed. If it cannot run, sets the exit status. Moves
 * `words` past a loader that would only exec() the rest.
 */
bool check_command(char ***words, const struct subcommand *subcommand, struct program_kind *kind, int *status);

/* Returns 0 or an errno. */
int search_path(const char *command, char path[PATH_MAX]);
