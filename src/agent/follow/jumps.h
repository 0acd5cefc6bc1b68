/* Follows longjmp() and the ucontext functions, which leave calls and hits behind or go on in another coroutine. */
#pragma once

int jumps_start(void);
void jumps_stop(void);
