/*
 * The harness of the C tests. TEST(name) { ... } registers a CMocka test that runs in a process of its own, since
 * probes change the process for good. A program's arguments, if any, name the tests to run, and the variable
 * SKIP_TESTS names tests to skip.
 */
#pragma once

#include <errno.h>
#include <probe.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "subjects.h"

#ifdef __cplusplus
extern "C" {
#endif
#include <cmocka.h>

/* A function in assembly, packed against its neighbour. */
#define ASM_FUNCTION(name, code) \
	".globl " #name "\n.type " #name ",%function\n" #name ":\n" code "\n.size " #name ",.-" #name "\n"

#define WITH_TABLE(name, code) ASM_FUNCTION(name, ".cfi_startproc;" code "; .cfi_endproc")

/* A USDT marker in assembly, of the provider `test`. */
#define MARKER(name, arguments)                                                                               \
	"990: nop\n.pushsection .note.stapsdt,\"\",%note\n.p2align 2\n.long 8, 992f-991f, 3\n"                \
	".asciz \"stapsdt\"\n991: .quad 990b, 0, 0\n.asciz \"test\", \"" name "\", \"" arguments "\"\n992:\n" \
	".p2align 2\n.popsection\n"

#define TEST(name)                                                     \
	static void name(void);                                        \
	__attribute__((constructor)) static void register_##name(void) \
	{                                                              \
		register_test(#name, name);                            \
	}                                                              \
	static void name(void)

void register_test(const char *name, void (*body)(void));
__attribute__((noreturn)) void skip_test(const char *why);

/* Whether the tests run under qemu-user, which has no exec, ptrace, seccomp or working /proc/self/mem. */
bool is_emulated(void);

/* The path of a file that the build put in tests/fixtures. */
const char *fixture(const char *name);

struct tally {
	long entries, returns;
};

void tally_entry(struct probe_hit *hit, void *tally);
void tally_return(struct probe_hit *hit, void *tally);

/* The same, but they take the full detour, and overwrite errno and what floating-point state printf does. */
void rude_entry(struct probe_hit *hit, void *tally);
void rude_return(struct probe_hit *hit, void *tally);

struct probe_opts handlers(probe_handler *on_entry, probe_handler *on_return, void *data);

/* These fail the test if the library refuses. */
struct probe *attach(const char *target, struct probe_opts opts);
struct probe *attach_at(const void *address, struct probe_opts opts);
struct probe *count_calls(const char *target, struct tally *tally);
void detach(struct probe *probe);
struct probe_info info_of(const struct probe *probe);
struct probe_site site_of(const struct probe *probe, size_t index);

/* Fails the test unless the library refuses with this errno, and with these words in its message. */
void assert_refused(const char *target, struct probe_opts opts, int error, const char *words);

/* Fails the test unless a return probe there goes at the function's exits, or not, as expected. */
void assert_at_exits(const char *target, bool expected);

/* Starts a thread that only sleeps, so that the library has to patch as it does in a threaded process. */
void become_threaded(void);

/* Takes all free address space in the range, as thread stacks do. */
void fill_gaps(uintptr_t low, uintptr_t high);

/* A line of /proc/self/status, such as RssAnon, in kB. */
long status_kb(const char *name);

#ifdef __cplusplus
}
#endif
