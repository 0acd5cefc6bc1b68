/* What we use of glibc beyond POSIX. Built against musl, which only the library can be, core/musl/ supplies it. */
#pragma once

#include <dlfcn.h>
#include <link.h>

#ifdef __GLIBC__
#include <gnu/lib-names.h>
#include <sys/single_threaded.h>

#define LIBC_IS_MUSL 0
#define SPAWN_DEFAULTS __sd /* in posix_spawnattr_t */
#define loader_debug (&_r_debug)

extern void *glibc_stack_end __asm__("__libc_stack_end");
#define libc_stack_end() ((uintptr_t)glibc_stack_end)
#else
#include <sys/auxv.h>

#define LIBC_IS_MUSL 1
#define SPAWN_DEFAULTS __def
#define LD_SO "libc.so"

/* The kernel puts those bytes above the first frame. */
#define libc_stack_end() getauxval(AT_RANDOM)

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define __libc_single_threaded 0 /* which says nothing */

extern struct r_debug *loader_debug __asm__("_dl_debug_addr");

struct r_debug_extended {
	struct r_debug base;
	struct r_debug_extended *r_next;
};

struct dl_find_object {
	unsigned long long dlfo_flags;
	void *dlfo_map_start, *dlfo_map_end;
	struct link_map *dlfo_link_map;
	void *dlfo_eh_frame;
};

/* Takes no lock. It knows the modules that there were at the last operation. */
int _dl_find_object(void *address, struct dl_find_object *found);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#endif
