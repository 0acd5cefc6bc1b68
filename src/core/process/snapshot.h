/* What an operation knows of the process. Each fact is looked up at first need, and holds until the operation ends. */
#pragma once

#include "base/proc_maps.h"

extern size_t page_size;

/* The address space, read at first need. Empty if that failed, with a negative errno that can be failed with. */
const struct maps *snapshot_maps(void);
int snapshot_maps_error(void);
int snapshot_maps_fail(void);
void snapshot_maps_changed(void);

/* Spares reading it again after we have mapped code. If it gives false, snapshot_maps_changed() is due. */
bool snapshot_maps_add_code(uintptr_t start, size_t size);

/* Whether the mapping there has this among its VmFlags. The first look is slow. */
bool snapshot_has_flag(uintptr_t address, const char *flag);

/* If set, another way to read it, for a process that has no /proc or may not open files. */
extern int (*snapshot_maps_from_outside)(struct maps *maps);

/* Whether nothing can be stopped in the middle of the program's code: no other thread, and no signal in progress. */
bool snapshot_is_alone(void);

/* For an operation on a thread that ptrace has stopped, which may be anywhere itself. */
void snapshot_deny_alone(void);

/* Whether gdb or lldb is tracing this thread. */
bool snapshot_is_debugged(void);

/* Differs from one operation to the next, and is never 0. */
uint64_t snapshot_number(void);

/* As an operation ends. */
void snapshot_discard(void);
