/* Foresees what an exec() will lead to, for the shim on its own. */
#pragma once

#include <stdbool.h>

enum exec_outlook { EXEC_FAILS, EXEC_LOADS_SHIM, EXEC_LEAVES_SHIM };

/* As execveat() takes them. */
struct exec_call {
	int directory;
	const char *path;
	char *const *environment;
	int flags;
};

/* `words` are the present value of PROBE. */
enum exec_outlook exec_foresee(const struct exec_call *call, const char *words);

/* Whether a loaded module may call this function of libc's by its name. */
bool is_imported(const char *name);
