/* Foresees what an exec() will lead to, for the shim on its own. */
#pragma once

enum exec_outlook { EXEC_FAILS, EXEC_LOADS_SHIM, EXEC_LEAVES_SHIM };

/* With the arguments of execve(). `words` are the present value of PROBE. */
enum exec_outlook exec_foresee(const char *path, char *const environment[], const char *words);
