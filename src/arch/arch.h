/*
 * The one seam between the core and an instruction set. The build picks a back end, whose isa.h adds:
 *
 *   ARCH_NAME, ARCH_ELF_MACHINE
 *   ARCH_PATCH_MAX    the most bytes that a patch writes; no site that a patch affects is further from it
 *   ARCH_HOP_SIZE     the size of a hop, a branch that stands between a site and its detour
 *   ARCH_REACH        how far from its site a detour may lie
 *   ARCH_DWARF_SP     the stack pointer's number in unwind tables
 *   ARCH_CALL_PUSHES  how many bytes a call puts on the stack
 *   ARCH_RETURN_SLOT  the highest offset from its CFA at which a function can keep its return address
 *   ARCH_SIGNS        the number in unwind tables of a link register that can be signed, or 0; see arch_authenticate()
 *   ARCH_INLINES      whether it has arch_inline()
 *   ARCH_DETOUR_ALIGN, ARCH_STUB_SIZE, ARCH_STUB_RETURN (the offset in a return stub that functions return to)
 *   struct frame      starts with `struct probe_hit hit`, and has `struct hit_state state`, `pc` and `sp`
 *   frame_open(frame)                        completes hit, pc and sp, given state.site and state.phase
 *   frame_call_sp(frame)                     the same value at a call's entry and at its return
 *   frame_return_address(frame), frame_set_return_address(frame, address)
 *   frame_exit_resume(frame, resume)         on to the displaced instructions
 *   frame_exit_through(frame, resume, stub)  the same, called by a return stub
 *   frame_skip(frame)                        makes hit.retval the result, and returns a `resume` that only returns
 *   frame_exit_return(frame)                 from hit_leave(): to the return address, with hit.retval
 *   frame_exit_jump(frame)                   to frame->pc, with frame->sp
 *   frame_exit_after(frame)                  on from an after-handler that moved nothing
 *
 * Its sys.h has arch_syscall() and arch_ticks(), which the shim uses too.
 */
#pragma once

#include <elf.h>
#include <signal.h>
#include <sys/types.h>

#include "arch/hot.h"
#include "isa.h"
#include "sys.h"

/* Called once, before anything else here. Returns NULL, or why probes cannot work. */
const char *arch_init(void);

/* Why this thread's returns cannot be diverted (a hardware shadow stack), or NULL. */
const char *arch_returns_refused(void);

/* Reading code. All of it is a pure function of bytes and addresses. */

struct code_view {
	const uint8_t *bytes;
	size_t size;
	uintptr_t address; /* where the program runs them */
};

/*
 * How far into a function its probe goes: past a landing pad, or at the local entry. `symbol` may be NULL.
 * Sets hot_site.entry.
 */
size_t arch_entry_offset(struct code_view function, const Elf64_Sym *symbol, uint8_t *entry);

/* Returns 0 if a probe may go at `offset`, or -EINVAL (inside an instruction) or -ENOTSUP, and says why. */
int arch_check_offset(struct code_view function, size_t offset, const char **why);

/* From `offset` in a function on, its CFA is the DWARF register `reg` plus `cfa_offset`. */
struct cfa_row {
	uint32_t offset;
	int32_t cfa_offset;
	int reg; /* negative if an expression says where */
};

enum function_fact {
	FACT_READS_CALLER = 1,	/* it uses its return address for more than returning, or was not entered by a call */
	FACT_JUMPS_UNKNOWN = 2, /* it has an indirect jump */
	FACT_FALLS_THROUGH = 4, /* control may run past its last byte */
	FACT_USES_SLOT = 8,	/* by its unwind table it reads a return address, even if it is a split-off part */
};

/* Told of each direct jump that leaves a function. */
typedef void jump_visitor(void *context, uintptr_t target);

/* Returns function facts. `rows` is empty when the function has no unwind table. */
unsigned arch_scan_function(struct code_view function, const struct cfa_row *rows, size_t row_count,
			    jump_visitor *visit, void *context);

/* Whether these bytes are linker-made stubs, for a module that has no section headers to say so. */
bool arch_is_plt(struct code_view code);

/* How many of the bytes, from the first, are filler that may hold hops. */
size_t arch_padding(struct code_view gap);

/*
 * Reports every address that may be a branch's target, or that the code may take. Too many is safe, too few is not.
 * `absolute` says that the code may hold addresses as constants. A nonzero `source` means that the reference is real
 * only if an instruction starts there. Only back ends that ask for plan_room.window need to report anything.
 */
typedef void reference_visitor(void *context, uintptr_t target, bool taken, uintptr_t source);
void arch_scan_references(struct code_view text, bool absolute, reference_visitor *visit, void *context);

/* Copies up to `size` original bytes of code that a light handler may run, and returns how many. */
typedef size_t code_reader(uintptr_t address, uint8_t *bytes, size_t size);

/* Returns PATH_BARE, _LEAN or _LIGHT if the handler and all that it can call provably allow it, else PATH_FULL. */
int arch_classify_handler(probe_handler *handler, code_reader *read);

/* Planning: how a site reaches its detour. */

#define PLAN_BYTES 32

struct plan_room {
	uintptr_t address;
	uint8_t original[PLAN_BYTES]; /* with no patch of ours */
	uint8_t future[PLAN_BYTES];   /* with the patches of the sites that follow */
	size_t readable;	      /* how many of these there are */
	size_t stable;		      /* how many of them nobody else may change */
	size_t owned;		      /* how many come before the next site */
	size_t in_function;	      /* how many belong to the function; 0 if its extent is unknown */
	size_t in_functions;	      /* the same, with the functions that follow with no gap */
	uint32_t starts;	      /* bit n: one of those starts at byte n */
	size_t changeable;	      /* how many a patch may write; for the back end to set and use */
	struct code_view before;      /* the function up to here, as in its file */
	bool frugal;		      /* try what needs no window first */
	bool guarded;		      /* its pages may have what arch_text_protection() adds */
	bool in_place;		      /* its pages cannot be swapped for copies, so arch_store_code() must do */

	/* How many bytes can be entered only through the first, and have no thread in them. May scan the module. */
	size_t (*window)(const struct plan_room *room);
	/* How many bytes after the function's last can never run. */
	size_t (*dead_after)(const struct plan_room *room);
	/* For the branch at `offset`: a hop that starts in [low, high], in dead padding or free address space; or 0. */
	uintptr_t (*find_padding)(const struct plan_room *room, uintptr_t low, uintptr_t high, size_t offset);
	uintptr_t (*find_landing)(const struct plan_room *room, uintptr_t low, uintptr_t high, size_t offset);
};

struct plan {
	/* The site's own branch, then those of following instructions that are moved only to change their bytes. */
	struct plan_branch {
		uintptr_t hop; /* or 0 to go straight to the detour */
		uint8_t offset;
		uint8_t span; /* the bytes of instructions that move to the detour; 0 for no branch */
	} branches[3];
	uint8_t bytes[ARCH_PATCH_MAX];
	uint8_t length;	 /* how many bytes are written */
	uint8_t depends; /* how many must stay as they are: at least `length` and the span */
};

enum plan_result { PLAN_DONE, PLAN_NO_BRANCH, PLAN_REFUSED };

/* Plans a branch, or with `trap` a breakpoint. Unless that is done, says why. May lower room->stable. */
enum plan_result arch_plan(struct plan_room *room, bool trap, struct plan *plan, const char **why);

/* Writes a hop. A planned branch that has none is completed with one, at the site itself. */
void arch_encode_hop(uint8_t hop[ARCH_HOP_SIZE], uintptr_t address, uintptr_t detour);

bool arch_is_breakpoint(const uint8_t *code);

/* Building detours. */

struct detour_request {
	const struct hot_site *site; /* NULL for a bare copy of the instructions */
	uintptr_t address;
	uintptr_t replacement;	     /* go here, not to the displaced instructions */
	uintptr_t function;	     /* with a replacement: the address by which the program calls the function */
	uint8_t lead_in[PLAN_BYTES]; /* with a replacement: the bytes from `function` to `address`, if they fit */
	uint32_t counter;
	uint8_t counter_set;
	uint8_t entry; /* hot_site.entry */
	bool counts; /* add 1 to hot_thread.counters[counter_set][counter] if it exists and the mark is 0; else enter */
	bool after;  /* call hit_after() on every way out of the instruction */
	uint8_t span;
	uint8_t original[PLAN_BYTES]; /* with `counts`, also what follows the span in its function; then zeros */
};

#define DETOUR_MAX 512

/* Offsets into a detour, which is entered at its first byte. */
struct detour_layout {
	uint16_t resume;   /* for hot_site.resume */
	uint16_t body;	   /* where `resume` leads; it can be entered with the program's registers */
	uint16_t original; /* with a replacement: the function, callable through a pointer */
	uint8_t inner[4];  /* for an instruction 1 to 4 bytes into the span: 1 + its copy's offset in `body` */
};

/* Writes the detour that is to run at `at`. Returns NULL, or why it cannot. */
const char *arch_build_detour(const struct detour_request *request, uintptr_t at, uint8_t bytes[DETOUR_MAX],
			      size_t *size, struct detour_layout *layout);

/* For hot_site.enter and .leave. */
struct hit_routines {
	hit_routine *enter, *leave;
};
struct hit_routines arch_routines(int path, uint8_t entry);

#define INLINE_MAX 96

/* A routine that may stand in for another, once these bytes are in its room. */
struct inlining {
	hit_routine *routine;
	uintptr_t room;
	uint8_t bytes[INLINE_MAX];
	size_t size;
};

/* Finds a routine like this one that runs a copy of the handler, unless that is too long or no routine is left. */
bool arch_inline(hit_routine *routine, struct code_view handler, struct inlining *inlining);

/* The bounds of the general routines' code. */
extern const char arch_general_start[], arch_general_end[];

/*
 * Calls a handler with vector and floating-point state saved at frame->state.vectors, in the default floating-point
 * environment, and restores it all.
 */
void arch_call_full(struct frame *frame, void *data, probe_handler *handler);

/* Reserved in .bss under one FDE: room for the stubs and then their slots, plus RETURN_POOL_ALIGN. */
extern char arch_return_pool[];

static inline uintptr_t return_pool_start(void)
{
	return ((uintptr_t)arch_return_pool + RETURN_POOL_ALIGN - 1) & -(uintptr_t)RETURN_POOL_ALIGN;
}

/* A back end whose reach the pool would use up also reserves this much on each side of it, for detours. */
#ifndef ARCH_POOL_MARGIN
#define ARCH_POOL_MARGIN 0
#endif

/* Writes one return stub. They are all the same, unless the back end needs the offset in its tile. */
void arch_write_stub(uint8_t stub[ARCH_STUB_SIZE], size_t offset);

/* Writing code. */

/* Writes bytes so that a thread runs all of the old or all of the new, or returns false and writes nothing. */
bool arch_store_code(uintptr_t address, const uint8_t *bytes, size_t size);

/* The cache maintenance that must follow a write, before the membarrier. */
void arch_flush_code(uintptr_t address, size_t size);

/* What mprotect() must be given for a module's text besides what /proc/self/maps shows. */
int arch_text_protection(const Elf64_Phdr *headers, size_t count, uintptr_t bias);

/* Running state. */

uintptr_t arch_call_ifunc(uintptr_t resolver);

/* The address of the breakpoint that raised this SIGTRAP, or 0 if something else did. */
uintptr_t arch_trap_address(const siginfo_t *info, const void *context);
void arch_trap_resume(void *context, uintptr_t pc);

/* If this pc and stack pointer are the kernel's signal return: where it keeps the interrupted pc; else 0. */
uintptr_t arch_interrupted_pc_at(uintptr_t pc, uintptr_t sp);

/* A signed return address without its signature, or 0 if that is wrong for this CFA. It never faults. */
uintptr_t arch_authenticate(uintptr_t pointer, uintptr_t cfa, bool second_key);

/* Register numbers are the back end's own, but for these. */
enum { REGISTER_PC, REGISTER_SP, REGISTER_FIRST };

/* Returns the number, or -1. */
int arch_register_number(const char *name);

/* Where a register's value lies in a full handler's frame, and its size; NULL if there is no such register. */
void *arch_register(struct frame *frame, int reg, size_t *size);

/* The first 8 floating-point arguments. The result is where the first one was. */
double arch_get_float(struct frame *frame, unsigned n, size_t size);
void arch_set_float(struct frame *frame, unsigned n, size_t size, double value);

/* A USDT argument: base + index * scale + offset, or the memory there. Absent registers are -1. */
struct operand {
	int base, index;
	uint8_t scale, shift; /* the value is shifted right by `shift` bits, for the likes of %ah */
	bool memory;
	int64_t offset;
	char symbol[64]; /* if not empty, its address is to be added */
};

/* Parses an operand in the assembler's syntax. */
bool arch_parse_operand(const char *text, struct operand *operand);
