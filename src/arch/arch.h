/*
 * The one seam between the core and an instruction set. The build picks a back end, whose isa.h adds:
 *
 *   ARCH_NAME, ARCH_ELF_MACHINE, ARCH_AUDIT (the architecture that a seccomp filter sees)
 *   ARCH_PATCH_MAX    the most bytes that a patch writes; no site that a patch affects is further from it
 *   ARCH_HOP_SIZE     the size of a hop, a branch that stands between a site and its detour
 *   ARCH_REACH        how far from its site a detour may lie
 *   ARCH_DWARF_SP     the stack pointer's number in unwind tables
 *   ARCH_DWARF_PC     the column that they have for a pc which is in no register
 *   ARCH_DWARF_SCRATCH  the numbers of the DETOUR_SCRATCH registers that a detour saves and then uses
 *   ARCH_DWARF_TOC    the number of a register that unwinders guess at if it has no rule, or 0
 *   ARCH_CALL_PUSHES  how many bytes a call puts on the stack
 *   ARCH_CALL_SP_CFA  from frame_call_sp() to the caller's stack pointer
 *   ARCH_STACK_ARGS   from the caller's stack pointer to probe_hit.stack_args
 *   ARCH_CALL_SP_SLOT from frame_call_sp() to the highest word in which that call may keep its return address
 *   ARCH_RETURN_SLOT  the highest offset from its CFA at which a function can keep its return address
 *   ARCH_RETURN_SLOT_VARIES  whether it may keep it anywhere below that in its frame
 *   ARCH_SIGNS        the number in unwind tables of a link register that can be signed, or 0; see arch_authenticate()
 *   ARCH_INTEGER_PATH  the cheapest path that suits any handler which, with all that it calls, is compiled with
 *                     arch_integer_only_args
 *   ARCH_RSEQ_SIGNATURE  the word that glibc and librseq put before an abort handler
 *   ARCH_RSEQ_LEAD    the fewest bytes that take an rseq descriptor's address, before the store that announces it
 *   ARCH_KEEPS        whether it has the keepers of keeper.h, which it needs if gcc has -fipa-ra at work there
 *   ARCH_WINDOWS      whether a patch may cover several instructions; then it has arch_scan_flow()
 *   ARCH_INLINES      whether it has arch_inline()
 *   ARCH_PROBES_GO    whether Go code can be probed
 *   ARCH_STUB_ROWS    whether its stubs need arch_stub_depth()
 *   ARCH_POOL_MARGIN  how much .bss is kept for detours on each side of the return pool, which may use up their reach
 *   ARCH_SPARE_THREAD_WORD  the offset from the thread pointer of a word that libc clears and never uses; it may be
 *                     known only after arch_place_thread_word()
 *   ARCH_DETOUR_ALIGN, ARCH_STUB_SIZE, ARCH_STUB_RETURN (the offset in a return stub that functions return to)
 *   struct frame      starts with `struct probe_hit hit`, and has `struct hit_state state`, `pc` and `sp`
 *   frame_open(frame)                        completes hit, pc and sp, given state.site and state.phase
 *   frame_call_sp(frame)                     the same value at a call's entry and at its return
 *   frame_extra_stack()                      what saving registers may take below a frame, even for a light handler
 *   frame_return_address(frame), frame_set_return_address(frame, address)
 *   frame_exit_resume(frame, resume)         on to the displaced instructions
 *   frame_exit_through(frame, resume, stub)  the same, called by a return stub
 *   frame_exit_unstacking(frame, resume, n)  the same, after taking n addresses off the shadow stack
 *   frame_skip(frame)                        makes hit.retval the result, and returns a `resume` that only returns
 *   frame_exit_return(frame)                 from hit_leave(): to the return address, with hit.retval
 *   frame_exit_jump(frame)                   to frame->pc, with frame->sp
 *   frame_exit_after(frame)                  on from an after-handler that moved nothing
 *
 * Its sys.h has arch_syscall(), arch_ticks() and arch_thread_pointer(), which need no libc.
 *
 * With AGENT defined, a back end is built to be mapped into a process without the loader. It then has no thread-local
 * data, no constructor and no pool in .bss, and its hits and patches call only getauxval() and the string functions.
 */
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <signal.h>
#include <stddef.h>
#include <sys/types.h>

#include "arch/hot.h"
#include "isa.h"
#include "sys.h"

/*
 * Called once, before anything else here, with the offset of the program's errno from the thread pointer. Returns NULL,
 * or why probes cannot work.
 */
const char *arch_init(ptrdiff_t errno_offset);

#ifdef AGENT
/* Called once, before arch_init() and hot_thread_place(). A back end whose word suits every libc ignores it. */
void arch_place_thread_word(ptrdiff_t offset);

/* Where glibc's struct pthread starts, from the thread pointer, given libc's _thread_db_sizeof_pthread. */
ptrdiff_t arch_pthread_offset(size_t sizeof_pthread);

/*
 * Where the TCB is not part of struct pthread, that starts with 24 words of padding, and glibc uses only the first. One
 * in the middle is the furthest from anything that may grow.
 */
#define PTHREAD_SPARE_WORD 96
#endif

/*
 * Where this thread's pointer to its state lies. The agent's is NULL until the core sets it, and until then every hit
 * goes to the general routines, even from a counting detour.
 *
 * The agent's word lies in struct pthread. A thread starts with 0 there, even on a stack from pthread_attr_setstack(),
 * but one on a stack that glibc reuses finds what the last thread left. A handler must not change it.
 */
static inline struct hot_thread **hot_thread_place(void)
{
#ifdef AGENT
	return (struct hot_thread **)(arch_thread_pointer() + ARCH_SPARE_THREAD_WORD);
#else
	return &hot_thread;
#endif
}

/* The same for every thread. */
static inline ptrdiff_t hot_thread_offset(void)
{
	return (ptrdiff_t)((uintptr_t)hot_thread_place() - arch_thread_pointer());
}

/* For a new site. */
static inline void hot_site_open(struct hot_site *site, uintptr_t address)
{
	site->address = address;
#ifdef __aarch64__
	site->thread_offset = hot_thread_offset();
#endif
}

/* Whether the processor checks this thread's returns against a shadow stack, or guarded control stack. */
bool arch_has_shadow_stack(void);

/*
 * A static glibc turns that on after the agent has started, if the processor has one and this value of GLIBC_TUNABLES
 * asks for it.
 */
bool arch_is_shadow_stack_asked_for(const char *tunables);
extern bool shadow_stack_may_come;

/* Whether code that is made now must suit one. */
static inline bool must_suit_shadow_stack(void)
{
	return shadow_stack_may_come || arch_has_shadow_stack();
}

/* False if no unwinder could cross a return stub. */
bool arch_allows_stubs(void);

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

/* Whether a direct jump or branch of the function leads to `offset` in it. */
bool arch_branches_to(struct code_view function, size_t offset);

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
	FACT_LOOPS_EARLY =
		1 << 11, /* a branch leads to its second byte, not counting a landing pad; see arch_scan_flow() */
};

/* Told of each direct jump that leaves a function. */
typedef void jump_visitor(void *context, uintptr_t target);

/* Returns function facts. `rows` is empty when the function has no unwind table. */
unsigned arch_scan_function(struct code_view function, const struct cfa_row *rows, size_t row_count,
			    jump_visitor *visit, void *context);

/* Only the facts that planning needs, several times faster. */
#define FLOW_FACTS (FACT_JUMPS_UNKNOWN | FACT_FALLS_THROUGH | FACT_LOOPS_EARLY)
unsigned arch_scan_flow(struct code_view function, bool has_table);

/* Whether these bytes are linker-made stubs, for a module that has no section headers to say so. */
bool arch_is_plt(struct code_view code);

/* If this is a linker's stub, the word through which that jumps; else 0. */
uintptr_t arch_import_slot(struct code_view callee);

/* How many of the bytes, from the first, are filler that may hold hops. */
size_t arch_padding(struct code_view gap);

/* A short branch lies whole, with a prefix, within this many bytes of its target. */
#define SHORT_BRANCH_REACH 136
enum reference_kinds { REFERENCES_SHORT, REFERENCES_FAR, REFERENCES_FAR_OR_ABSOLUTE };

/*
 * Reports every address that may be a branch's target, or that the code may take. Too many is safe, too few is not.
 * The last kind is for code that may hold addresses as constants. A nonzero `source` means that the reference is real
 * only if an instruction starts there. Only back ends that ask for plan_input.window need to report anything.
 */
typedef void reference_visitor(void *context, uintptr_t target, bool taken, uintptr_t source);
void arch_scan_references(struct code_view text, enum reference_kinds kinds, reference_visitor *visit, void *context);

/* Reports exactly where a function's direct calls and jumps lead, and which addresses it computes from the pc. Among
 * those are the words that it jumps through. */
void arch_scan_mentions(struct code_view function, reference_visitor *visit, void *context);

/*
 * If this is glibc's __syscall_cancel_arch, how many of its bytes reach to the end of its system call; else 0. It is
 * known by starting with a load through its first argument, and by making the call that its second one names.
 */
size_t arch_cancellation_window(struct code_view function);

/*
 * Holds Capstone's reading of each instruction that starts in the first `span` bytes against the back end's own. The
 * code may be longer or shorter than that. Returns the offset of the first that must not be moved, and says why: the
 * two disagree, or neither knows it. If there is none, returns at least `span` and sets *why to NULL.
 *
 * Only this, arch_disassemble() and arch_classify_handler() need Capstone. They share one handle, so no two threads may
 * be in them at once.
 */
size_t arch_confirm_code(struct code_view code, size_t span, const char **why);

/*
 * Writes the first instruction as assembler text, cut to `size` as by snprintf(), or as a directive for data if
 * Capstone does not know it. Returns its length, which is 0 only if there is no code.
 */
size_t arch_disassemble(struct code_view code, char *text, size_t size);

/* Copies up to `size` original bytes of code that a light handler may run, and returns how many. */
typedef size_t code_reader(uintptr_t address, uint8_t *bytes, size_t size);

/* Returns the cheapest path, from PATH_MINIMAL to PATH_FULL, that provably suits the handler and all that it calls. */
int arch_classify_handler(probe_handler *handler, code_reader *read);

/* If the handler, or what it calls directly, is seen to use registers that no path saves: their name. Else NULL. */
const char *arch_unsaved_registers(probe_handler *handler, code_reader *read);

/* Planning: how a site reaches its detour. */

#define PLAN_BYTES 32
#define LEAD_MAX 10 /* see plan_branch.lead; it takes the pushes of every register that a callee saves */

struct plan_input {
	uintptr_t address;
	uint8_t original[PLAN_BYTES]; /* with no patch of ours */
	uint8_t future[PLAN_BYTES];   /* with the patches of the sites that follow */
	size_t readable;	      /* how many of these there are */
	size_t stable;		      /* how many of them nobody else may change */
	size_t owned;		      /* how many come before the next site */
	size_t in_function;	      /* how many belong to the function; 0 if its extent is unknown */
	size_t in_functions;	      /* the same, with the functions that follow with no gap */
	bool in_module;		      /* so even bytes that are in no function stay as they are */
	uint32_t starts;	      /* bit n: one of those starts at byte n */
	size_t changeable;	      /* how many a patch may write; for the back end to set and use */
	size_t spare;		      /* how many follow the first instruction and never run */
	size_t behind;		      /* how far back another site of a watched function lies, if that is near; or 0 */
	struct code_view before;      /* the function up to here, as in its file */
	size_t lead_limit;	      /* a lead must be shorter, since code of ours may go on from there */
	bool has_lines;		      /* its module has a line table */
	bool is_exit;		      /* of a function that has been read to its end, and holds no data */
	bool is_entry;		      /* of a function */
	bool is_go;		      /* of Go code */
	bool is_from_llvm;	      /* its module has a line table, and code that clang or rustc made */
	bool pressed;		      /* nothing else has worked, so a hop may lie closer to where the heap grows */
	bool is_vital;		      /* it has a probe of our own and nothing else has fitted, so spare no effort */
	bool frugal;		      /* try what needs no window first */
	bool guarded;		      /* its pages may have what arch_text_protection() adds */
	bool in_place;		      /* its pages cannot be swapped for copies, so arch_store_code() must do */

	/* How many bytes can be entered only through the first. May scan the module. */
	size_t (*one_way_in)(const struct plan_input *input);
	/* The same, but 0 unless they may be covered, and surely have no thread in them. */
	size_t (*window)(const struct plan_input *input);
	/* What arch_scan_function() says of the function. */
	unsigned (*facts)(const struct plan_input *input);
	/* How many bytes after the function's last can never run. */
	size_t (*dead_after)(const struct plan_input *input);
	/* Whether a direct branch or call leads to the byte at `offset`, which is code then. Scans the module. */
	bool (*is_branch_target)(const struct plan_input *input, size_t offset);
	/* For the branch at `offset`: a hop that starts in [low, high], in dead padding or free address space; or 0. */
	uintptr_t (*find_padding)(const struct plan_input *input, uintptr_t low, uintptr_t high, size_t offset);
	uintptr_t (*find_hop_page)(const struct plan_input *input, uintptr_t low, uintptr_t high, size_t offset);
};

struct plan {
	/* The site's own branch, then those of following instructions that are moved only to change their bytes. */
	struct plan_branch {
		uintptr_t hop;	    /* or 0 to go straight to the detour */
		uintptr_t twins[4]; /* or 0: where a debugger's breakpoint on that byte of its displacement would bend
				       it */
		uint8_t offset;
		uint8_t lead; /* the bytes of its span that stay ahead of the branch; they run, and are undone */
		uint8_t span; /* the bytes of instructions that move to the detour; 0 for no branch */
	} branches[3];
	bool hop_in_window; /* the first branch has a hop, and still covers instructions that can no longer be entered
			     */
	uint8_t bytes[ARCH_PATCH_MAX];
	uint8_t length;	 /* how many bytes are written */
	uint8_t depends; /* how many must stay as they are: at least `length` and the span */
};

enum plan_result { PLAN_DONE, PLAN_NO_BRANCH, PLAN_REFUSED };

/* Plans a branch, or with `trap` a breakpoint. Unless that is done, says why. May lower input->stable. */
enum plan_result arch_plan(struct plan_input *input, bool trap, struct plan *plan, const char **why);

/* Writes a hop. A planned branch that has none is completed with one, at the site itself. */
void arch_encode_hop(uint8_t hop[ARCH_HOP_SIZE], uintptr_t address, uintptr_t detour);

bool arch_is_breakpoint(const uint8_t *code);

/* Building detours. */

enum go_code { GO_NONE, GO_COMPILED, GO_ASSEMBLED };

struct detour_request {
	const struct hot_site *site; /* NULL for only a copy of the instructions */
	uintptr_t address;
	uintptr_t replacement;	     /* go here, not to the displaced instructions */
	uintptr_t function;	     /* with a replacement: the address by which the program calls the function */
	uint8_t lead_in[PLAN_BYTES]; /* with a replacement: the bytes from `function` to `address`, if they fit */
	uint32_t counter;
	uint8_t counter_set;
	uint8_t entry; /* hot_site.entry */
	uint8_t go;    /* enum go_code */
	/* Add 1 to hot_thread.counters[counter_set][counter] if it exists and, but for the agent, the mark is 0. */
	bool counts;	 /* a hit that is not counted enters the routine */
	bool after;	 /* call hit_after() on every way out of the instruction */
	bool only_after; /* and no handler runs before it, which Go's detours make use of */
	bool undoes;	 /* only take back the span, which is a branch's lead and has run, and go to `replacement` */
	uint8_t span;
	uint8_t original[PLAN_BYTES]; /* with `counts`, also what follows the span in its function; then zeros */
};

#define DETOUR_MAX 512
#define DETOUR_LITERALS 4

/* Offsets into a detour, which is entered at its first byte. */
struct detour_layout {
	uint16_t resume;	 /* for hot_site.resume */
	uint16_t body;		 /* where `resume` leads; it can be entered with the program's registers */
	uint16_t original;	 /* with a replacement: the function, callable through a pointer */
	uint8_t inner[LEAD_MAX]; /* for an instruction 1 or more bytes into the span: 1 + its copy's offset in `body` */

	/* The 8-byte addresses that lie among the instructions, in order; then zeros. */
	uint16_t literals[DETOUR_LITERALS];
};

#define DETOUR_SCRATCH 2
#define DETOUR_ROWS_MAX 48

/* Where the program would be without the detour, from one of the detour's instructions up to the next row. */
struct detour_row {
	uint16_t offset;
	int16_t pc;		       /* from detour_request.address */
	int16_t depth;		       /* how far the stack pointer is below the program's */
	int16_t saved[DETOUR_SCRATCH]; /* how far below that a scratch register's value lies; 0 if it is in place */
};

struct detour_rows {
	size_t count;
	struct detour_row all[DETOUR_ROWS_MAX];
};

/* Writes the detour that is to run at `at`. Returns NULL, or why it cannot. `rows` may be NULL. */
const char *arch_build_detour(const struct detour_request *request, uintptr_t at, uint8_t bytes[DETOUR_MAX],
			      size_t *size, struct detour_layout *layout, struct detour_rows *rows);

/* For hot_site.enter and .leave. */
struct hit_routines {
	hit_routine *enter, *leave;
};
struct hit_routines arch_routines(int path, uint8_t entry);

#define INLINE_MAX 96

/* A routine that may stand in for another, once these bytes, a copy of the handler, are written at `copy_at`. */
struct inlining {
	hit_routine *routine;
	uintptr_t copy_at;
	uint8_t bytes[INLINE_MAX];
	size_t size;
};

/* Finds a routine like this one that runs a copy of the handler, unless that is too long or no routine is left. */
bool arch_inline(hit_routine *routine, struct code_view handler, struct inlining *inlining);

/* The instruction at this address is to be patched, so the handler that holds it is called from now on. */
void arch_stop_inlining(uintptr_t address);

/* The bounds of the general routines' code. */
extern const char arch_general_start[], arch_general_end[];

/*
 * Calls a handler with vector and floating-point state saved at frame->state.vectors, in the default floating-point
 * environment, and restores it all.
 */
void arch_call_full(struct frame *frame, void *data, probe_handler *handler);

#ifdef AGENT
#define STUB_TABLES_MAX 256

/*
 * The agent's core maps the pool itself, aligned to RETURN_POOL_ALIGN, and sets return_stubs and return_slots before it
 * arms a return probe. It may lie at any distance from the agent and the program, but never moves.
 *
 * This writes an .eh_frame_hdr, and then an .eh_frame with one FDE, for stubs that start at `pool`. The tables are good
 * only at `to`, which is aligned to 8. Returns their size, or 0 if `to` is not within 2 GB of the pool.
 */
size_t arch_write_stub_tables(uint8_t to[STUB_TABLES_MAX], uintptr_t pool);

/* The word in those tables that holds the stubs' personality routine, or 0. It may change at any time. */
uintptr_t *arch_stub_personality(uint8_t tables[STUB_TABLES_MAX]);
#else
/* Reserved in .bss under one FDE: room for the stubs and then their slots, plus RETURN_POOL_ALIGN. */
extern char arch_return_pool[];

static inline uintptr_t return_pool_start(void)
{
	return ((uintptr_t)arch_return_pool + RETURN_POOL_ALIGN - 1) & -(uintptr_t)RETURN_POOL_ALIGN;
}
#endif

/* Writes one return stub. It may depend on its offset in its tile, but they repeat after PAGE_MIN bytes. */
void arch_write_stub(uint8_t stub[ARCH_STUB_SIZE], size_t offset);

#if ARCH_STUB_ROWS
/*
 * For an instruction of a stub that the pool's FDE cannot describe: how far the stack pointer is below the caller's.
 * For any other address in a stub, -1.
 */
int arch_stub_depth(uintptr_t pc);
#else
static inline int arch_stub_depth(uintptr_t pc)
{
	(void)pc;
	return -1;
}
#endif

/* Writing code. */

/* Writes bytes so that a thread runs all of the old or all of the new, or returns false and writes nothing. */
bool arch_store_code(uintptr_t address, const uint8_t *bytes, size_t size);

/* The cache maintenance that must follow a write, before the membarrier. */
void arch_flush_code(uintptr_t address, size_t size);

/* What mprotect() must be given for a module's text besides what /proc/self/maps shows. */
int arch_text_protection(const Elf64_Phdr *headers, size_t count, uintptr_t bias);

/* The same for code in no module: returns it, or 0 if there is none, and gives the name that it has in smaps. */
int arch_guard_protection(const char **flag);

/* Running state. */

uintptr_t arch_call_ifunc(uintptr_t resolver);

/* The address of the breakpoint that raised this SIGTRAP, or 0 if something else did. */
uintptr_t arch_trap_address(const siginfo_t *info, const void *context);
void arch_trap_resume(void *context, uintptr_t pc);

/* Where a signal's context has the pc. */
uintptr_t *arch_context_pc(void *context);

/* If this pc and stack pointer are the kernel's signal return: where it keeps the interrupted pc; else 0. */
uintptr_t arch_interrupted_pc_at(uintptr_t pc, uintptr_t sp);

/* A return address as a function with this CFA keeps it. Unchanged where the processor does not sign. */
uintptr_t arch_sign(uintptr_t pointer, uintptr_t cfa, bool second_key);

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
	enum index_form { INDEX_WHOLE, INDEX_SIGNED_32, INDEX_UNSIGNED_32 } index_form;
	bool per_thread; /* the thread pointer is to be added */
	enum symbol_use { SYMBOL_ADDRESS, SYMBOL_FROM_THREAD_POINTER, SYMBOL_IN_THREAD_BLOCK } symbol_use;
	char symbol[256]; /* if not empty, that is to be added */
};

/* Parses an operand in the assembler's syntax. */
bool arch_parse_operand(const char *text, struct operand *operand);

/* From the thread pointer to the main program's thread-local data, which this PT_TLS header describes. */
int64_t arch_program_tls_offset(const Elf64_Phdr *tls);
