/* Finds globals and enumerators by name, as a function would see them. */
#pragma once

#include "source/values/expressions.h"

/* The name may be qualified. It is not found if several fit and none is nearer to the function than the rest. */
bool find_global(const struct code_point *point, Dwarf_Die *function, const char *name, struct variable *found);

/* The same for a variable or an enumerator that has been found. */
struct variable global_variable(const struct code_point *point, Dwarf_Die *die);

/* Appends it as a const char *, unless it is there. */
void names_add(struct vec *names, const char *name);

/* Appends the names that the function's unit declares. */
void list_globals(Dwarf_Die *function, struct vec *names);
