/* What the tests use of glibc beyond musl. Against musl, a test is skipped once it comes to such a thing. */
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <ucontext.h>

#include "support.h"

#ifdef __GLIBC__
#include <execinfo.h>
#include <gnu/lib-names.h>
#include <sys/rseq.h>

#define NEEDS_GLIBC(what) ((void)0)
#define LIBC_FUNCTIONS(in_glibc, in_musl) (in_glibc)
#else
#include <linux/rseq.h>

/* Through a pointer, or the compiler would warn of the code that follows. */
static void (*const volatile skip_for_musl)(const char *why) = skip_test;
#define NEEDS_GLIBC(what) skip_for_musl("musl has no " what)

#define LIBC_FUNCTIONS(in_glibc, in_musl) (in_musl)

#if defined(__x86_64__)
#define LIBC_SO "ld-musl-x86_64.so.1"
#define RSEQ_SIG 0x53053053
#elif defined(__aarch64__)
#define LIBC_SO "ld-musl-aarch64.so.1"
#define RSEQ_SIG 0xd428bc00
#else
#define LIBC_SO "ld-musl-powerpc64le.so.1"
#define RSEQ_SIG 0x0fe5000b
#endif

struct dl_find_object {
	void *unused;
};

struct mallinfo2 {
	size_t uordblks;
};

/* It takes any arguments, so that they count as used. */
#define LACKING(type, name)              \
	static inline type name()        \
	{                                \
		NEEDS_GLIBC(#name "()"); \
		return (type){0};        \
	}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wstrict-prototypes"
LACKING(int, backtrace)
LACKING(int, _dl_find_object)
LACKING(void *, dlmopen)
LACKING(void *, dlvsym)
LACKING(struct mallinfo2, mallinfo2)
LACKING(int, pthread_attr_setsigmask_np)
LACKING(int, switching_of_contexts)
#pragma GCC diagnostic pop

#define __rseq_offset \
	(*(NEEDS_GLIBC("__rseq_offset"), (ptrdiff_t *)&(long){0})) /* NOLINT(bugprone-reserved-identifier) */
#define LM_ID_NEWLM (-1)
#define getcontext switching_of_contexts
#define setcontext switching_of_contexts
#define makecontext switching_of_contexts
#define swapcontext switching_of_contexts
#endif
