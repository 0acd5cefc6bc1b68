/* The installation may have been moved, so our libraries are looked for relative to this program first. */
#pragma once

/* The agent's absolute path, or NULL with a complaint. */
const char *find_agent(void);

/* That of libprobe.so, or NULL. */
const char *find_library(void);
