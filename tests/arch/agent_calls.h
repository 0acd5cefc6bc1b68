/* Calls a detour with known registers, on any ISA. */
#pragma once

#include <probe.h>
#include <stdint.h>

/* How many integer and floating-point registers are set and read back. The first two are the first arguments. */
#ifdef __x86_64__
#define CALL_REGISTERS (9 + 16)
#elif defined(__aarch64__)
#define CALL_REGISTERS (19 + 24)
#else
#define CALL_REGISTERS (11 + 14)
#endif

/*
 * Loads the registers that a call may change, makes a call that leads to `code`, and stores them again. On
 * ppc64 the two words after them get the bits of XER and CR that changed. Returns 0 unless the TOC pointer changed.
 */
long call_with_registers(const void *code, uint64_t registers[CALL_REGISTERS + 2]);

/* The return address of that call. */
extern const char after_call_with_registers[];

/* Changes every integer register that compiled code may. */
void wreck_integers(void);

probe_handler integer_handler;
