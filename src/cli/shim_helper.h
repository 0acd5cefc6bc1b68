/* The shim on its own starts `probe` with this, to think and write for it. It ends after the last probed process. */
#pragma once

/* The words are a socket's descriptor, the agent's path, and PROBE's value. Returns the exit status. */
int run_shim_helper(char **words);
