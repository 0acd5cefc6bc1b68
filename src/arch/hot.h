/*
 * The data that a hit reads, shared by the core's C and each back end's assembly.
 *
 * A hit goes: site -> detour -> hot_site.enter -> handlers -> hot_site.resume (the displaced instructions). The general
 * routines save the integer registers and call the core (hit_enter and its kin). The fast routines do the same work in
 * assembly for the common case, a site with one probe, and leave anything else to the general ones.
 * src/core/hit/dispatch.c is therefore their specification.
 */
#pragma once

/*
 * A path is the way that a site's hits take, chosen by what its handlers may do. The assembly, the tests, the
 * benchmarks and the docs all use these names.
 *
 *   general   C code that serves any site: one with several probes, a USDT marker, or whatever is rare
 *   counting  there is no handler, and the detour itself adds to a counter
 *   minimal   the handler never looks at its hit, and uses few integer registers
 *   light     it loads from its hit, and uses more integer registers; on x86_64 it may change its hit, and use any
 *   atomic    it also uses the registers of the compiler's outline atomics, which only aarch64 has
 *   wide      it may change its hit, and use any integer register; on x86_64, also xmm0 to xmm7 for integers
 *   full      it may do anything, so vector registers, errno and the floating-point environment are saved too
 *
 * From minimal to full each allows all that the one before does. A back end's handler_analysis.c draws the exact lines.
 * From minimal to wide they are what users know as the light detour.
 *
 * A fast routine is named for its moment and its path: enter_light at a function's entry, enter_light_return and
 * leave_light for a probe with a return handler, and inside_light at any other instruction. Where a back end has no
 * such routine, the general one serves. A brief handler takes no other path: it is copied into its path's routine.
 */
#define PATH_GENERAL 0
#define PATH_COUNTING 1
#define PATH_MINIMAL 2
#define PATH_LIGHT 3
#define PATH_ATOMIC 4
#define PATH_WIDE 5
#define PATH_FULL 6
#define PATH_RETURNS 8 /* added for a probe that has a return handler */
#define PATH_MINIMAL_RETURN (PATH_MINIMAL + PATH_RETURNS)
#define PATH_LIGHT_RETURN (PATH_LIGHT + PATH_RETURNS)
#define PATH_ATOMIC_RETURN (PATH_ATOMIC + PATH_RETURNS)
#define PATH_WIDE_RETURN (PATH_WIDE + PATH_RETURNS)
#define PATH_FULL_RETURN (PATH_FULL + PATH_RETURNS)
#define PATHS (PATH_FULL_RETURN + 1)

#define SITE_ENTER 0
#define SITE_LEAVE 8
#define SITE_SOLE 16
#define SITE_RESUME 24
#define SITE_ADDRESS 32
#define SITE_TAG 40
#define SITE_ENTRY 42

#define HOOK_ON_ENTRY 0
#define HOOK_DATA 8
#define HOOK_ON_RETURN 16
#define HOOK_KEY 24
#define KEY_PATH_SHIFT 16
#define KEY_SERIAL_SHIFT 24

#define THREAD_MARK 0
#define THREAD_TOP 8
#define THREAD_LIMIT 16
#define THREAD_COUNTERS 24
#define THREAD_GO_STACK 32 /* in the agent */
#ifdef AGENT
#define COUNTER_SETS 48
#else
#define COUNTER_SETS 8
#endif
#define MARK_FRAME_SHIFT 16

#define GO_HOST_SPARE 16
#define GO_HOST_POINTER_IN_M 24
#define GO_G_M 48 /* where a goroutine's `g` has its thread's `m`, in every release */

#define STATE_SITE 0
#define STATE_HOOK 8
#define STATE_VECTORS 16
#define STATE_ERRNO 24
#define STATE_PHASE 28 /* and the three flags */
#define STATE_SIZE 32

#define PHASE_ENTRY 0
#define PHASE_RETURN 1
#define PHASE_AFTER 2
#define PHASE_LEFT 3 /* by an exception or a jump; see hit_left() */

#define RECORD_SP 0
#define RECORD_KEY 8
#define RECORD_SIZE 16

#define SLOT_RETURN_ADDRESS 0
#define SLOT_SITE 8
#define SLOT_CALLER 16
#define SLOT_NEXT 24
#define SLOT_DEPTH 28
#define SLOT_SIZE 32
#define RETURN_SLOTS 524288
#ifdef AGENT
#define RETURN_BUCKET_BITS 14
#define RETURN_TILE 65536
#else
#define RETURN_BUCKET_BITS 16
#define RETURN_TILE 262144 /* the pool is this many bytes, mapped again and again */
#endif
#define RETURN_BUCKETS (1 << RETURN_BUCKET_BITS)
#define RETURN_POOL_ALIGN 65536 /* at run time, since pages may be that large */

#ifndef __ASSEMBLER__
#include <probe.h>
#include <stdbool.h>

/* One probe at one site. The fast routines need on_entry, so a probe that has none gets one that does nothing. */
struct hot_hook {
	probe_handler *on_entry;
	void *data; /* between the two, so that one load takes it with either */
	probe_handler *on_return;
	uint64_t key; /* serial << KEY_SERIAL_SHIFT | path << KEY_PATH_SHIFT | bytes of its record, data included */
};

/* Assembly that is jumped to, with the registers that its back end says. */
typedef void hit_routine(void);

/* Sites are never freed, so a detour may hold a pointer to one for good. */
struct hot_site {
	hit_routine *enter, *leave;
	const struct hot_hook *sole; /* read only once the thread is marked; check its path, `enter` may be stale */
	uintptr_t resume;	     /* the detour's way on to the displaced instructions */
	uintptr_t address;
	uint16_t tag;
	uint8_t entry; /* 0 inside a function; otherwise ENTRY_FUNCTION and any bits of the back end's own */
	uint8_t method;
	uint32_t id;
#ifdef __aarch64__
	ptrdiff_t thread_offset; /* hot_thread_offset(), which one load takes with the tag */
#endif
};

#define ENTRY_FUNCTION 1

/* An open call of one hook. Its call data lies just below it, and the next record just above. */
struct call_record {
	uintptr_t sp; /* frame_call_sp() */
	uint64_t key;
};

struct hot_thread {
	uint64_t mark; /* 0 when a hit may run handlers; in one, frame << MARK_FRAME_SHIFT | the site's tag */
	char *top;     /* just past the newest record. There always is one, and sp never rises from one to the next */
	char *limit;   /* top may not pass this */
#ifdef AGENT
	uint64_t **counters;	   /* never NULL: COUNTER_SETS arrays as below, listed in memory that a fork wipes */
	struct go_stack *go_stack; /* for its next hit in Go code, or NULL; see arch/go.h */
#else
	uint64_t *counters[COUNTER_SETS]; /* NULL until the general path has fetched the array */
#endif
};

#ifndef AGENT
/* Never NULL: until its first hit a thread points at a block whose mark is set. See hot_thread_place() in arch.h. */
extern __thread struct hot_thread *hot_thread __attribute__((tls_model("initial-exec")));
#endif

/*
 * What the return stub with the same index stands for. It is found from return_buckets[(return_address + site) %
 * RETURN_BUCKETS] along `next`; both hold a slot's byte offset in return_slots, and 0 ends the chain.
 */
struct return_slot {
	uintptr_t return_address; /* where to go on: after a tail call, another stub */
	const struct hot_site *site;
	uintptr_t caller; /* the real one */
	uint32_t next;
	uint32_t depth;
};

extern uint32_t return_buckets[RETURN_BUCKETS];
extern char *return_stubs;		 /* RETURN_SLOTS stubs of ARCH_STUB_SIZE bytes */
extern struct return_slot *return_slots; /* directly after them */

/* What return_stubs must be while there is no pool. With NULL, callers at low addresses would be taken for stubs. */
#define NO_RETURN_STUBS ((char *)(UINT64_C(1) << 63))

enum hit_phase { HIT_ENTRY = PHASE_ENTRY, HIT_RETURN = PHASE_RETURN, HIT_AFTER = PHASE_AFTER, HIT_LEFT = PHASE_LEFT };

/* The core's part of struct frame. */
struct hit_state {
	const struct hot_site *site;
	const struct hot_hook *hook;
	void *vectors; /* set by arch_call_full() */
	int saved_errno;
	uint8_t phase;
	bool moved;  /* a handler set the pc */
	bool sp_set; /* a handler set the stack pointer */
	bool declined;
};

#define HOT_OFFSET(type, member, offset) _Static_assert(offsetof(struct type, member) == (offset), #offset)
HOT_OFFSET(hot_site, leave, SITE_LEAVE);
HOT_OFFSET(hot_site, sole, SITE_SOLE);
HOT_OFFSET(hot_site, resume, SITE_RESUME);
HOT_OFFSET(hot_site, address, SITE_ADDRESS);
HOT_OFFSET(hot_site, tag, SITE_TAG);
HOT_OFFSET(hot_site, entry, SITE_ENTRY);
HOT_OFFSET(hot_hook, on_return, HOOK_ON_RETURN);
HOT_OFFSET(hot_hook, data, HOOK_DATA);
HOT_OFFSET(hot_hook, key, HOOK_KEY);
HOT_OFFSET(hot_thread, top, THREAD_TOP);
HOT_OFFSET(hot_thread, limit, THREAD_LIMIT);
HOT_OFFSET(hot_thread, counters, THREAD_COUNTERS);
#ifdef AGENT
HOT_OFFSET(hot_thread, go_stack, THREAD_GO_STACK);
#endif
HOT_OFFSET(return_slot, site, SLOT_SITE);
HOT_OFFSET(return_slot, caller, SLOT_CALLER);
HOT_OFFSET(return_slot, next, SLOT_NEXT);
HOT_OFFSET(return_slot, depth, SLOT_DEPTH);
HOT_OFFSET(hit_state, vectors, STATE_VECTORS);
HOT_OFFSET(hit_state, saved_errno, STATE_ERRNO);
HOT_OFFSET(hit_state, phase, STATE_PHASE);
_Static_assert(sizeof(struct return_slot) == SLOT_SIZE && sizeof(struct hit_state) == STATE_SIZE, "sizes");

/* The core's side of the general routines. They use no vector or floating-point register. */
struct frame;
void hit_enter(struct frame *frame, const struct hot_site *hot);
void hit_leave(struct frame *frame, const struct hot_site *hot);
void hit_after(struct frame *frame, const struct hot_site *hot); /* frame->pc is where the instruction led */

/*
 * For a fast routine whose full handler set one of the state's flags, or skipped the call. `stub` is the call's, or 0.
 */
void hit_finish_entry(struct frame *frame, uintptr_t stub);
void hit_finish_return(struct frame *frame);

/* The general routines name this as their personality, so that an exception or a cancellation may leave a handler. */
int hit_personality(int version, int actions, uint64_t exception_class, void *exception, void *context);
#endif
