/* Keeps the compiler from taking away what a test wants to probe. */
#pragma once

/* A function to probe: never inlined, cloned or looked into by its callers. */
#ifdef __clang__
#define TARGET __attribute__((noinline, used, weak))
#else
#define TARGET __attribute__((noipa, used))
#endif

/* Keeps a value, and with it the call that made it, from being optimised away or made a tail call. */
#define KEEP(value) __asm__ volatile("" : "+r"(value) : : "memory")
