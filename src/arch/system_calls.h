/*
 * The seam for system calls that a module makes with an instruction of its own, and for the C libraries that make them.
 * The back end's libc_layout.h adds:
 *
 *   ARCH_TCB_SPARE_WORD   from the thread pointer to a word that glibc leaves alone, whatever its version
 *   ARCH_TCB_SPARE_CELL   the same for a second, which stands for errno where there is no libc
 *   ARCH_TCB_IS_CLEARED   whether glibc clears these on a stack that the program has given it
 *   ARCH_MUSL_THREAD      from the thread pointer to musl's struct pthread, from 1.2.2 on
 *   ARCH_MUSL_SPARE_WORD, ARCH_MUSL_ERRNO  within that: `sysinfo`, which only 32-bit x86 uses, and errno
 *   ARCH_MUSL_BLOCKS      from the thread pointer to the address of its table of thread-local data
 *   ARCH_MUSL_BLOCK_BIAS  how far past a module's data each entry of that table points
 *   ARCH_MUSL_JUMP_SP     the word of its jmp_buf that holds the stack pointer
 *   ARCH_CLONE_TLS_ARGUMENT  which argument of the clone system call is the new thread pointer, from 0
 */
#pragma once

#include "arch/arch.h"
#include "libc_layout.h"

#define SYSTEM_CALL_ARGUMENTS 5

/* For arch_register_number(): a call's number, and then its first arguments. */
extern const char *const arch_system_call_registers[1 + SYSTEM_CALL_ARGUMENTS];

/* The first offset, from `offset` on, whose bytes are those of such an instruction; or else the size of the text. */
size_t arch_find_system_call(struct code_view text, size_t offset);

enum { ANY_SYSTEM_CALL = -1, NO_SYSTEM_CALL = -2 };

/* Which call the bytes at that offset make: a number only if it is certain, and none if no instruction starts there. */
long arch_system_call_number(struct code_view function, size_t offset);

/* Whether it is the one through which libc makes every call that can be cancelled. libc knows that by its address. */
bool arch_is_cancellable_call(struct code_view text, size_t offset);

/* Gives a hit at such an instruction the registers of a call that has ended so. An error is a negative errno. */
void arch_end_system_call(struct frame *frame, const uint8_t *instruction, long result);
extern const size_t arch_system_call_size;

/* Has the thread pointer that a full handler has set outlast its hit. */
void arch_keep_thread_pointer(struct frame *frame);

/* Whether the text shows that a program with no PT_TLS keeps a thread pointer all the same. Data may pass for that. */
bool arch_keeps_thread_pointer(struct code_view text);

/*
 * Reads errno's offset from the thread pointer off a static libc's code, which needs no names: where glibc stores the
 * error of a system call, or musl's __errno_location(). Returns 0 if that is not found.
 */
int32_t arch_find_glibc_errno(struct code_view text);
int32_t arch_find_musl_errno(struct code_view text);
