#include "core/unwind/go_frames.h"

#include "base/syscalls.h"
#include "core/go/loaded.h"

#define WORD ((int32_t)sizeof(uintptr_t))

/* In the runtime's records of a goroutine, `g`, and of a thread, `m`. */
#define G_STACK_LOW 0
#define G_STACK_HIGH 8
#define G_M 48
#define G_SAVED_SP 56
#define G_SAVED_PC 64
#define M_SYSTEM_G 0

/* Where a frame's own words start, past a saved link register. */
#define FRAME_BASE (ARCH_CALL_PUSHES ? 0 : 2 * WORD)

#define C_CALL_BYTES_MAX 256 /* that asmcgocall takes of the stack */

static enum go_frame_kind kind_of(const struct go_function *function)
{
	static const struct {
		const char *name;
		enum go_frame_kind kind;
	} special[] = {
		{"runtime.mcall", GO_OUTERMOST},      {"runtime.sigtramp", GO_OUTERMOST},
		{"runtime.sigpanic", GO_INJECTED},    {"runtime.asyncPreempt", GO_INJECTED},
		{"runtime.schedule", GO_SCHEDULER},   {"runtime.systemstack", GO_TO_SYSTEM},
		{"runtime.morestack", GO_MORE_STACK}, {"runtime.asmcgocall", GO_TO_C},
		{"runtime.cgocallback", GO_FROM_C},   {"crosscall2", GO_CALLED_BY_C},
	};

	/* Some have a wrapper of the same name. */
	for (size_t i = 0; i < COUNT_OF(special) && !function->is_wrapper; i++)
		if (strcmp(function->name, special[i].name) == 0)
			return special[i].kind;
	if (function->flags & GO_TOP_FRAME)
		return GO_OUTERMOST;
	return function->flags & GO_WRITES_SP ? GO_LOST : GO_PLAIN;
}

struct go_frame go_frame_at(uintptr_t pc, bool is_stopped)
{
	const struct go_table *table = go_table_at(pc - !is_stopped);
	struct go_function function;
	struct go_frame frame;

	if (!table || !go_function_at(table, pc - !is_stopped, &function))
		return (struct go_frame){GO_NO_FRAME};
	frame = (struct go_frame){kind_of(&function), go_value_at(table, &function, GO_FRAME_SIZE, pc - !is_stopped)};
	if (frame.size < 0)
		return (struct go_frame){GO_LOST};
	frame.size += ARCH_CALL_PUSHES;
	frame.return_offset = ARCH_CALL_PUSHES || frame.kind == GO_CALLED_BY_C ? frame.size - WORD : 0;
	if (!frame.size)
		frame.return_offset = -1;
	return frame;
}

/* Returns 0 if it cannot be read. The window stays where it is. */
static uintptr_t read_record(uintptr_t address)
{
	return address >= PAGE_MIN && address % WORD == 0 && is_readable(address) ? word_at(address) : 0;
}

/* Returns the goroutine that the thread of this `g` runs, or 0. Go 1.25 took a word out of the saved registers. */
static uintptr_t running_beside(uintptr_t g, size_t *saved_link)
{
	static const struct {
		uint8_t running, saved_link;
	} layouts[] = {{192, 96}, {184, 88}};
	uintptr_t m = g ? read_record(g + G_M) : 0;

	for (size_t i = 0; m && i < COUNT_OF(layouts); i++) {
		uintptr_t running = read_record(m + layouts[i].running);

		*saved_link = layouts[i].saved_link;
		if (running && read_record(running + G_M) == m)
			return running;
	}
	return 0;
}

static bool enter_goroutine(struct registers *registers, struct stack_memory *memory, uintptr_t g, uintptr_t sp)
{
	uintptr_t low = read_record(g + G_STACK_LOW), high = read_record(g + G_STACK_HIGH);

	if (sp < low || sp >= high)
		return false;
	memory->low = low;
	memory->high = high;
	memory->go.g = g;
	registers->of[UNWIND_SP] = sp;
	return true;
}

static bool leave_system_stack(struct registers *registers, struct stack_memory *memory, bool takes_pc)
{
	size_t saved_link = 0;
	uintptr_t g = memory->go.is_scheduling ? 0 : running_beside(memory->go.g, &saved_link);

	if (!g || !enter_goroutine(registers, memory, g, read_record(g + G_SAVED_SP)))
		return false;
	if (takes_pc) {
		registers->of[UNWIND_GO_LINK] = read_record(g + saved_link);
		registers->of[UNWIND_PC] = read_record(g + G_SAVED_PC);
		registers->known = REGISTER_BIT(UNWIND_PC) | REGISTER_BIT(UNWIND_SP);
		registers->known |= REGISTER_BIT(UNWIND_GO_LINK);
	}
	return true;
}

/*
 * Next to the C function's frame lie its goroutine and the depth of that stack, or else 0 and a stack pointer. Their
 * places differ by release and by ISA.
 */
static bool leave_c(struct registers *registers, struct stack_memory *memory)
{
	static const struct {
		uint8_t g, depth;
	} slots[] = {{1, 0}, {0, 1}, {6, 5}};
	uintptr_t sp = registers->of[UNWIND_SP], g, depth;

	for (size_t i = 0; i < COUNT_OF(slots); i++) {
		if (!stack_memory_read(memory, sp + slots[i].g * sizeof g, &g) ||
		    !stack_memory_read(memory, sp + slots[i].depth * sizeof g, &depth))
			return false;
		if (!g && depth - sp - 1 < C_CALL_BYTES_MAX) {
			registers->of[UNWIND_SP] = depth;
			return true;
		}
		if (g && depth < UINT32_MAX && running_beside(g, &(size_t){0}) == g &&
		    enter_goroutine(registers, memory, g, read_record(g + G_STACK_HIGH) - depth))
			return true;
	}
	return false;
}

/* The function has a frame on both stacks. That on the thread's says where the one of the callback before lies. */
static bool return_to_c(struct registers *registers, struct stack_memory *memory)
{
	uintptr_t g = memory->go.g, sp = registers->of[UNWIND_SP];

	if (!g || running_beside(g, &(size_t){0}) != g || sp < read_record(g + G_STACK_LOW) ||
	    sp >= read_record(g + G_STACK_HIGH))
		return true;
	sp = memory->go.callback_sp ?: read_record(read_record(read_record(g + G_M) + M_SYSTEM_G) + G_SAVED_SP);
	registers->of[UNWIND_SP] = sp;
	return stack_memory_read(memory, sp + FRAME_BASE, &memory->go.callback_sp);
}

static bool change_stacks(struct registers *registers, struct stack_memory *memory, enum go_frame_kind kind)
{
	switch (kind) {
	case GO_TO_SYSTEM:
		return leave_system_stack(registers, memory, false);
	case GO_TO_C:
		return leave_c(registers, memory);
	case GO_FROM_C:
		return return_to_c(registers, memory);
	default:
		memory->go.is_scheduling |= kind == GO_SCHEDULER;
		return kind != GO_NO_FRAME && kind != GO_OUTERMOST && kind != GO_LOST;
	}
}

bool go_frame_leave(struct registers *registers, struct stack_memory *memory)
{
	struct go_frame frame = go_frame_at(registers->of[UNWIND_PC], registers->is_stopped);
	uint64_t known = REGISTER_BIT(UNWIND_PC) | REGISTER_BIT(UNWIND_SP);
	uintptr_t sp, pc;

	registers->is_stopped = frame.kind == GO_INJECTED;
	registers->came_by_chain = false;
	if (frame.kind == GO_MORE_STACK)
		return leave_system_stack(registers, memory, true);
	if (!register_get(registers, UNWIND_SP, &sp) || !change_stacks(registers, memory, frame.kind))
		return false;
	sp = registers->of[UNWIND_SP];
	if (!(frame.return_offset < 0 ? register_get(registers, UNWIND_GO_LINK, &pc)
				      : stack_memory_read(memory, sp + frame.return_offset, &pc)))
		return false;
	sp += frame.size;
	if (frame.kind == GO_CALLED_BY_C && stack_memory_read(memory, sp - 2 * sizeof sp, &registers->of[UNWIND_FP]))
		known |= REGISTER_BIT(UNWIND_FP);
	if (frame.kind == GO_INJECTED && !ARCH_CALL_PUSHES) {
		known |= stack_memory_read(memory, sp, &registers->of[UNWIND_GO_LINK]) ? REGISTER_BIT(UNWIND_GO_LINK)
										       : 0;
		sp += FRAME_BASE;
	}
	registers->of[UNWIND_SP] = sp;
	registers->of[UNWIND_PC] = pc & UNWIND_ADDRESS_MASK;
	registers->known = known;
	return true;
}
