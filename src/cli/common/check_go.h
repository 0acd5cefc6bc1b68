/* Says beforehand why a subcommand cannot serve a Go program. */
#pragma once

#include "core/elf/elf_file.h"
#include "query/subcommands.h"

/* Both return NULL if it can, or if the program has no Go code. */
const char *go_file_refused(const struct elf_file *file, const struct subcommand *subcommand);
const char *go_program_refused(const char *path, const struct subcommand *subcommand);
