/*
 * V8 and the JVM find the objects in a generated frame by the return address that leads back to it, and die if that is
 * a stub's. In a process that holds one, only calls from code that has unwind tables get a return probe.
 */
#pragma once

#include "base/util.h"

#define COMPILED_RANGES_MAX 2048

/* Hits read this without a lock, so a range keeps its place and its start, and is emptied when its module goes. */
struct compiled_code {
	bool matters;
	size_t count;
	struct compiled_range {
		uintptr_t start, size;
	} ranges[COMPILED_RANGES_MAX];
};

extern struct compiled_code compiled_code;

struct function;
struct module;

/* Looks for such a runtime among the modules, and if there is one, notes where compiled code lies. */
int runtimes_refresh(void);
void runtimes_forget(const struct module *module);

/* In a copy, a probe would see no calls, or its branch would lead astray. */
bool is_v8_builtin(struct module *module, const struct function *function);

/* The leak checker runs these on a raw clone that shares its parent thread's TLS, and so its records of calls. */
bool is_leak_checker(const struct module *module, const struct function *function);

static inline bool runtime_needs(uintptr_t return_address)
{
	if (!LOAD(compiled_code.matters))
		return false;
	for (size_t i = 0, count = LOAD(compiled_code.count); i < count; i++)
		if (return_address - 1 - compiled_code.ranges[i].start < LOAD(compiled_code.ranges[i].size))
			return false;
	return true;
}
