/*
 * What a program runs on. `probe` works it out from the file of a static program. In any other, the agent reads it off
 * the loader.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "libc_layout.h"

enum libc_kind { LIBC_GLIBC, LIBC_MUSL, LIBC_GO, LIBC_NONE };

struct runtime {
	/* Of a static program, as its file has them. `debug` is its struct r_debug, if glibc 2.31's or later. */
	uint64_t entry, debug;

	int32_t errno_offset; /* from the thread pointer */
	uint16_t libc;	      /* enum libc_kind */

	/* Only flags follow. */
	bool knows_errno; /* or there is none */
	bool is_static;

	/*
	 * glibc 2.35 or later, as a shared library. Only there are the functions known through which it makes each
	 * system call. Anywhere else the agent watches the instructions that make them.
	 */
	bool is_usual;

	bool is_stripped;    /* of a static program: libc's functions have no names */
	bool hides_unwinder; /* it may unwind, and cannot be shown our unwind tables */
	bool unused[5];	     /* so that there is no padding to hash */
};

/* Without a libc, a static program's threads have no thread pointer that the agent could run with. */
static inline bool runtime_needs_thread_pointers(const struct runtime *described)
{
	return described->is_static && (described->libc == LIBC_GO || described->libc == LIBC_NONE);
}

/* A static glibc can load libraries, and without these symbols its list of them has to be searched for. */
static inline bool runtime_hides_libraries(const struct runtime *described)
{
	return described->is_static && described->libc == LIBC_GLIBC && !described->debug;
}

/* Where musl's threads lie below the thread pointer, they lay elsewhere in earlier releases. */
static inline const char *musl_refused(const struct runtime *described)
{
	bool has_moved = described->libc == LIBC_MUSL && ARCH_MUSL_THREAD != 0 && described->errno_offset &&
			 described->errno_offset != ARCH_MUSL_THREAD + ARCH_MUSL_ERRNO;

	return has_moved ? "its musl is older than 1.2.2, or keeps its threads in some new way" : NULL;
}

#define LOAD_REFUSAL "libprobe.so can be loaded only into a program that has glibc 2.35 or later as a shared library"
