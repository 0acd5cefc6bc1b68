/* Breakpoints, for sites where no branch fits. A trap only sends the thread on to the site's detour. */
#pragma once

/* Takes over SIGTRAP, and gives it back once no trap can be on its way. If starting fails, all traps are refused. */
void traps_start(void);
void traps_stop(void);
