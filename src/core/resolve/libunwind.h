/*
 * libunwind.so.8 delivers an exception by writing to where the return address lies, and a stub's lies nowhere. So a
 * program that throws through it can have no return stubs.
 */
#pragma once

#include <link.h>
#include <stdbool.h>

bool throws_through_libunwind(void);

/* Whether that is worth asking, by the loader's list alone. For a thread that is in dlopen(). */
bool libunwind_is_listed(const struct link_map *first);
