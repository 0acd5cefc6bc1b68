/*
 * V8, the JVM, .NET and OCaml find the objects in one of their frames by the return address that leads back to it, and
 * die if that is a stub's. In a process that holds one, calls are watched at their exits, and only those from
 * ordinary compiled code may get a stub.
 */
#pragma once

#include <stdbool.h>

#include "core/modules/functions.h"

bool runtime_is_loaded(void);
bool is_runtime(struct module *module);

/* Whether it is OCaml's code, and not C. No call of such a one may have a stub. */
bool is_ocaml_function(struct module *module, const struct function *function);

/* Since version 5 that runs on stacks in the heap, with only 256 bytes to spare. */
bool is_on_ocaml_fiber(struct module *module, const struct function *function);

/* Reports where a module's code lies that is not generated. */
typedef void range_visitor(const struct module *module, uintptr_t start, uintptr_t end, void *context);
int compiled_ranges(struct module *module, range_visitor *visit, void *context);

/* In a copy, a probe would see no calls, or its branch would lead astray. */
bool is_v8_builtin(struct module *module, const struct function *function);

/* The leak checker runs these on a raw clone that shares its parent thread's TLS, and so its records of calls. */
bool is_leak_checker(const struct module *module, const struct function *function);

/* That, or one of the checks that a sanitizer's compiler calls by name. */
bool is_sanitizers_own(const struct module *module, const struct function *function);
