#include "core/unwind/program_frames.h"

#include "base/sparse_memory.h"
#include "base/syscalls.h"
#include "base/util.h"
#include "core/hit/return_stubs.h"
#include "core/unwind/detour_table.h"

#define FRAMES_ON_STACK 160 /* a signal handler may have little stack */
#define SPARE_FRAMES 16

int (*libc_backtrace)(void **frames, int max);

bool is_in_library(uintptr_t pc)
{
	/* The linker's names. */
	extern const char library_start[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));
	extern const char library_text_end[] __asm__("_etext") __attribute__((visibility("hidden")));

	return pc >= (uintptr_t)library_start && pc < (uintptr_t)library_text_end;
}

/* Starts as zeros. A frame of ours stands for one of the program's, which the unwinder then reports as `echo`. */
struct frame_filter {
	uintptr_t echo;
};

/* Given each pc of a backtrace in turn, from the innermost. Returns the program's pc, or 0 to leave it out. */
static uintptr_t program_frame(struct frame_filter *filter, uintptr_t pc)
{
	const struct return_slot *slot = return_slot_at(pc);
	const struct made_code *code = slot ? NULL : made_code_find(pc);
	bool is_echo = pc == filter->echo;

	filter->echo = 0;
	if (is_echo)
		return 0;
	if (slot && slot->caller) {
		/* As stub_instruction_at() and returns.S have it. */
		bool is_exact = arch_stub_depth(pc) >= 0 || (ARCH_SIGNS && arch_interrupted_pc_at(slot->caller, 0));

		pc = slot->caller;
		filter->echo = pc - !is_exact;
	} else if (code) {
		pc = code->origin + made_code_row(code, pc)->pc;
		filter->echo = pc + DETOUR_RETURN_BIAS;
	}
	return is_in_library(pc) ? 0 : pc;
}

/* Returns how many frames it wrote; or -1 minus that, if ours took the room of others. `all` may be `frames`. */
static int trace_through(void **all, int room, void **frames, int max)
{
	struct frame_filter filter = {0};
	int found = libc_backtrace(all, room), count = 0;

	for (int i = 0; i < found && count < max; i++) {
		uintptr_t pc = program_frame(&filter, (uintptr_t)all[i]);

		if (pc)
			frames[count++] = (void *)pc;
	}
	return found == room && count < max ? -1 - count : count;
}

static OUT_OF_LINE int trace_through_stack(void **frames, int max)
{
	int room = MIN(2 * max + SPARE_FRAMES, FRAMES_ON_STACK);
	void *all[FRAMES_ON_STACK];

	return trace_through(all, room, frames, max);
}

int program_backtrace(void **frames, int max)
{
	int count;

	if (max <= 0)
		return libc_backtrace(frames, max);
	count = max < FRAMES_ON_STACK ? trace_through_stack(frames, max) : trace_through(frames, max, frames, max);
	for (size_t room = 4 * (size_t)MAX(max, FRAMES_ON_STACK); count < 0 && room <= INT32_MAX; room *= 4) {
		void **all = map_sparse(room * sizeof *all);

		if (!all)
			break;
		count = trace_through(all, (int)room, frames, max);
		system_call(SYS_munmap, (long)all, (long)(room * sizeof *all), 0, 0, 0, 0);
	}
	return count < 0 ? -1 - count : count;
}
