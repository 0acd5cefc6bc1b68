#include "core/go/loaded.h"

#include <stdlib.h>

static struct loaded_table {
	struct loaded_table *next;
	struct go_table table;
} * tables;

bool go_tables_add(const struct go_table *table)
{
	struct loaded_table *added = malloc(sizeof *added);

	if (added) {
		*added = (struct loaded_table){tables, *table};
		STORE(tables, added);
	}
	return added;
}

const struct go_table *go_table_at(uintptr_t address)
{
	const struct loaded_table *it = LOAD(tables);

	while (it && !go_table_holds(&it->table, address))
		it = it->next;
	return it ? &it->table : NULL;
}

const struct go_table *go_table_of_type(uintptr_t type)
{
	const struct loaded_table *it = LOAD(tables);

	while (it && (type < it->table.types || type >= it->table.types_end))
		it = it->next;
	return it ? &it->table : NULL;
}
