/* The modules that dlmopen() has loaded into other namespaces, which dl_iterate_phdr() leaves out. */
#pragma once

#include <link.h>

#include "base/libc_interface.h"
#include "core/modules/module.h"
#include <stddef.h>

/* Like dl_iterate_phdr(). The loader must be among the known modules. */
int iterate_other_namespaces(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context);

/* What a name is bound to for a module that is apart, or 0. Under the lock of an operation. */
uintptr_t namespace_export(const struct module *member, const char *name);

/* The next namespace's record, or NULL. The agent has its own way for a glibc before 2.35, which does not link them. */
extern const struct r_debug *(*next_namespace)(const struct r_debug *debug);
