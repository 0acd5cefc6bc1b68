/* Keeps a pass over all of a large file's units from holding all of its pages. */
#pragma once

#include <elfutils/libdw.h>

#define RELEASED_AT_ONCE (16 << 20)

/*
 * Gives back the pages from *released up to `here`, once they are many, if they are mapped from the file. *released
 * starts as NULL. A page that is needed again comes back from the page cache.
 */
void release_pages_before(Dwarf *dwarf, const void *here, const void **released);
