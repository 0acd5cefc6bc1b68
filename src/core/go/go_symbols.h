/* Makes symbols of Go's table, so that its functions have the same names whether or not the file was stripped. */
#pragma once

#include "base/vec.h"
#include "core/go/table.h"

/* A wrapper that has the name of the function that it calls gets this after it, and no glob matches it. */
#define GO_WRAPPER_SUFFIX ".wrapper"

/*
 * Replaces `symbols` by a table that lies in `storage`: the same, but with the Go functions as `go` has them. Returns
 * false if memory ran out.
 */
bool go_symbols_make(const struct go_table *go, uintptr_t bias, struct symbol_table *symbols, struct vec *storage);

/* The symbols that were made so lie in a section that no file has. */
static inline bool go_symbol_is_wrapper(const Elf64_Sym *symbol)
{
	return symbol->st_shndx == SHN_HIOS && symbol->st_other == STV_HIDDEN;
}
