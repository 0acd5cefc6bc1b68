/* The tables of the Go modules in this process, for hits. Go never unloads a module. */
#pragma once

#include "core/go/table.h"

/* Copies the table. The caller has the library's lock. Returns false if memory is out. */
bool go_tables_add(const struct go_table *table);

/* The table that has this code, and the one that has this type; or NULL. */
const struct go_table *go_table_at(uintptr_t address);
const struct go_table *go_table_of_type(uintptr_t type);
