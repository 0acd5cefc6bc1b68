/* The list behind our _dl_find_object(). musl never unloads a module, so it only grows. */
#pragma once

/* Adds the modules that are new. Within an operation. */
int objects_refresh(void);
