/*
 * What the agent knows of the program's loader and libc. It finds them through the auxiliary vector, and reads the list
 * of modules straight from memory, with no lock. It has its own getauxval() and dl_iterate_phdr() on top.
 */
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/util.h"
#include "session/runtime.h"

extern struct runtime runtime;

/*
 * `described` counts only if it is of a static program. Does nothing once it has succeeded. Returns NULL, or why this
 * is no program that the agent can work in: `loader_is_starting` if it may become one.
 */
const char *loader_view_start(const uint64_t *auxv, const struct runtime *described);
extern const char loader_is_starting[];

/*
 * Where a dlopen() can be seen: at _dl_catch_exception(), or where debuggers see it. If the runtime hides its
 * libraries, that place may be known only from a refresh in the first dlopen().
 */
enum loader_hook { LOADER_HOOK_NONE, LOADER_HOOK_CATCH, LOADER_HOOK_DEBUGGER };
enum loader_hook loader_hook(void);

/* The target for LOADER_HOOK_DEBUGGER. */
const char *loader_breakpoint(void);

/* Those of a shared glibc's loader, whose layout differs with each release; or none. */
struct bytes loader_variables(void);

/* The address of what libc itself exports under a name, whatever the program puts in front of it; or NULL. */
void *libc_export(const char *name);

/* The first of the loader's list. */
const struct link_map *program_link_map(void);

/* The loader's record of the agent, or NULL if it came as bytes. */
struct link_map *agent_link_map(void);

/* The file's name of the library whose constructors a shared glibc runs before all others, or NULL. */
const char *first_started_library(void);

/* Whether some thread is in dlopen(), dlclose() or dl_iterate_phdr(). */
bool loader_is_busy(void);

/*
 * Looks at the list again. Until the next call, dl_iterate_phdr() tells whether a module may have been unloaded since.
 * A static libc has no list until it has started.
 */
void loader_view_refresh(bool has_started);

/* A free range for a mapping that is to grow in place, or NULL if the program may lay claim to all such ranges. */
void *spare_addresses(size_t size);
