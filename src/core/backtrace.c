/*
 * Unwinds with a private, static copy of libgcc's unwinder, which takes no lock and opens nothing. libunwind cannot be
 * made to keep the guarantees: it takes the loader's lock and its own, keeps a pipe on the program's lowest free
 * descriptors, exports rivals to libgcc's functions, and crashes on signed return addresses.
 */
#include "core/backtrace.h"

#include <dlfcn.h>
#include <errno.h>
#include <unwind.h>

#include "core/eh_frame.h"
#include "core/returns.h"
#include "core/site.h"

#define FRAMES_SEARCHED 256
#define PAGE_MIN 4096
#define SIGRETURN_BYTES 16 /* what libgcc may read at a pc that has no unwind table */
#define FRAME_MAX (1 << 28)

struct walk {
	void **frames;
	int count, max;
	uintptr_t site;
	uintptr_t caller; /* what the return stub just passed stands for */
	bool in_program;
	bool sp_is_cfa; /* whether this frame's stack pointer is the CFA of the frame just passed */
	bool sp_is_lost;
	uintptr_t readable_page;
};

/* The kernel reads the eight bytes of the mask before it rejects the operation. */
static bool is_readable(uintptr_t address)
{
	return address >= PAGE_MIN && arch_syscall(SYS_rt_sigprocmask, -1, (long)address, 0, 8, 0, 0) != -EFAULT;
}

static bool find_rules(uintptr_t pc, struct frame_rules *rules)
{
	struct dl_find_object object;
	uintptr_t table;
	struct bytes memory;
	size_t first = 0, count;
	struct fde fde;

	if (_dl_find_object((void *)pc, &object) || !object.dlfo_eh_frame)
		return false;
	/* The bounds that the loader gives may be those of one segment only. */
	table = (uintptr_t)object.dlfo_eh_frame;
	memory = (struct bytes){(const uint8_t *)PAGE_MIN, UINTPTR_MAX - PAGE_MIN};
	count = eh_frame_count(memory, table);
	for (; count > 1; count -= count / 2)
		first += eh_frame_start(table, first + count / 2) <= pc ? count / 2 : 0;
	if (!count || !fde_parse(memory, eh_frame_entry(table, first), &fde) || pc - fde.start >= fde.size)
		return false;
	*rules = fde_rules_at(&fde, pc);
	return true;
}

static bool is_code(uintptr_t pc)
{
	struct dl_find_object object;

	return _dl_find_object((void *)pc, &object) == 0 || (is_readable(pc) && is_readable(pc + SIGRETURN_BYTES - 8));
}

/* A signal may have come from a wild jump, or from code whose protection key its handler lacks. */
static bool can_leave_signal_frame(struct _Unwind_Context *context)
{
	uintptr_t slot = arch_interrupted_pc_at(_Unwind_GetIP(context), _Unwind_GetCFA(context));

	return !slot || (is_readable(slot) && is_code(*(const uintptr_t *)slot));
}

/* Returns 0 if it cannot. */
static uintptr_t read_stack(struct walk *walk, uintptr_t slot)
{
	if (slot % sizeof slot || (slot / PAGE_MIN != walk->readable_page && !is_readable(slot)))
		return 0;
	walk->readable_page = slot / PAGE_MIN;
	return *(const uintptr_t *)slot;
}

/*
 * libgcc trusts unwind tables, which say nothing true at the base of a stack that a raw clone() or a coroutine library
 * made. So this looks first at what it will read: the return address, and the code there.
 */
static bool can_step(struct walk *walk, struct _Unwind_Context *context, uintptr_t pc)
{
	bool knows_sp = walk->sp_is_cfa, in_register;
	struct frame_rules rules;
	uintptr_t cfa, next;

	if (walk->sp_is_lost)
		return false;
	walk->sp_is_cfa = false;
	if (!find_rules(pc, &rules))
		return !_Unwind_GetIP(context) || can_leave_signal_frame(context);
	walk->sp_is_cfa = !(rules.saved >> ARCH_DWARF_SP & 1);
	if (rules.cfa.reg < 0)
		return can_leave_signal_frame(context);
	/* glibc's table for lazy binding on aarch64 omits what the PLT pushed, so only the caller's pc is right. */
	walk->sp_is_lost = rules.return_in_frame && rules.return_offset > ARCH_RETURN_SLOT && walk->sp_is_cfa;
	/* A prologue may have signed the link register before its table says so. */
	in_register = ARCH_SIGNS && !rules.outermost && !(rules.saved >> ARCH_SIGNS & 1);
	if (in_register && !rules.return_signed)
		return is_code(_Unwind_GetGR(context, ARCH_SIGNS));
	if (!(rules.return_in_frame || in_register) || rules.cfa.cfa_offset >= FRAME_MAX ||
	    (rules.cfa.reg == ARCH_DWARF_SP && !knows_sp))
		return true;
	cfa = rules.cfa.reg == ARCH_DWARF_SP ? _Unwind_GetCFA(context) : _Unwind_GetGR(context, rules.cfa.reg);
	cfa += rules.cfa.cfa_offset;
	next = in_register ? _Unwind_GetGR(context, ARCH_SIGNS) : read_stack(walk, cfa + rules.return_offset);
	return is_code(ARCH_SIGNS && rules.return_signed ? arch_authenticate(next, cfa, rules.second_key) : next);
}

/* The library has frames among the program's where it stands in for libc, as in front of a signal handler. */
static bool is_in_library(uintptr_t pc)
{
	/* The linker's names. */
	extern const char library_start[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));
	extern const char library_text_end[] __asm__("_etext") __attribute__((visibility("hidden")));

	return pc >= (uintptr_t)library_start && pc < (uintptr_t)library_text_end;
}

static _Unwind_Reason_Code collect(struct _Unwind_Context *context, void *argument)
{
	struct walk *walk = argument;
	int interrupted = 0;
	uintptr_t pc = _Unwind_GetIPInfo(context, &interrupted);
	bool ours = pc >= (uintptr_t)arch_general_start && pc < (uintptr_t)arch_general_end;
	/* After an instruction, only the unwind rules of the next one fit. */
	bool is_site = walk->count == 1 && interrupted && !walk->caller && pc - walk->site <= ARCH_PATCH_MAX;

	if (walk->in_program && return_slot_at(pc)) {
		walk->caller = real_caller(pc);
	} else if (walk->in_program && pc && !is_site) {
		uintptr_t frame = walk->caller ? walk->caller : pc;

		if (!is_in_library(frame))
			walk->frames[walk->count++] = (void *)frame;
		walk->caller = 0;
	}
	walk->in_program |= ours;
	return walk->count < walk->max && (!walk->in_program || can_step(walk, context, pc - !interrupted))
		       ? _URC_NO_REASON
		       : _URC_END_OF_STACK;
}

int probe_backtrace(const struct probe_hit *hit, void **frames, int max)
{
	const struct hook *hook = (const struct hook *)((const struct frame *)hit)->state.hook;
	struct walk walk = {frames, 1, max, hook->site->hot.address, .readable_page = UINTPTR_MAX};

	if (max <= 0 || !frames)
		return 0;
	frames[0] = (void *)(walk.site - hook->inset);
	probe_mute();
	if (max > 1)
		_Unwind_Backtrace(collect, &walk);
	probe_unmute();
	return walk.count;
}

static _Unwind_Reason_Code find_signal_frame(struct _Unwind_Context *context, void *argument)
{
	struct walk *walk = argument;
	int interrupted = 0;
	uintptr_t pc = _Unwind_GetIPInfo(context, &interrupted);

	/* Return stubs pose as signal frames. */
	walk->in_program = interrupted && !walk->caller;
	walk->caller = return_slot_at(pc) != NULL;
	if (walk->in_program || ++walk->count == FRAMES_SEARCHED)
		return _URC_END_OF_STACK;
	return can_step(walk, context, pc - !interrupted) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

bool is_in_signal_handler(void)
{
	struct walk walk = {.readable_page = UINTPTR_MAX};

	_Unwind_Backtrace(find_signal_frame, &walk);
	return walk.in_program;
}
