#include "core/unwind/backtrace.h"

#include "base/syscalls.h"
#include "core/hit/hook.h"
#include "core/hit/return_stubs.h"
#include "core/hit/thread_storage.h"

#define FRAMES_SEARCHED 256
#define FRAMES_JUMPED_MAX (1 << 22)
#define GROWN_FRAME_MAX (1 << 20)

/* The registers are those of the calling function, so they are good until that returns. */
static ALWAYS_INLINE void start_here(struct registers *registers, struct stack_memory *memory)
{
	*registers = (struct registers){.known = UNWIND_PRESERVED | REGISTER_BIT(UNWIND_PC) | REGISTER_BIT(UNWIND_SP),
					.is_stopped = true};
	unwind_own_registers(registers->of);
	stack_memory_start(memory, registers->of[UNWIND_SP]);
}

/* The frames of a call that is being left are still there, and have its callers' registers. */
static OUT_OF_LINE bool find_left_call(struct walk *walk, uintptr_t caller, uintptr_t sp)
{
	struct registers *registers = &walk->last_whole;

	start_here(registers, &walk->memory);
	for (int count = 0; count < FRAMES_JUMPED_MAX && frame_step(registers, &walk->memory); count++)
		if (real_caller(registers->of[UNWIND_PC]) == caller && registers->of[UNWIND_SP] == sp)
			return true;
	return false;
}

#ifdef AGENT
/* Such a hit does not run on the stack that is walked. That of a call which was left has gone. */
static void walk_from_go_hit(struct walk *walk, const struct frame *frame, const struct goroutine *goroutine)
{
	struct registers *registers = &walk->last_whole;
	bool is_inside = !frame->state.site->entry;
	uintptr_t sp = is_inside ? frame->sp : (uintptr_t)frame->hit.stack_args - ARCH_STACK_ARGS;
	bool is_bounded = goroutine->id && sp >= goroutine->low && sp < goroutine->high;

	unwind_hit_registers(frame, registers->of);
	registers->of[UNWIND_PC] = is_inside ? frame->state.site->address : (uintptr_t)frame->hit.caller;
	registers->of[UNWIND_SP] = sp;
	registers->known = ALL_REGISTERS;
	registers->is_stopped = is_inside;
	registers->came_by_chain = false;
	walk->memory =
		(struct stack_memory){is_bounded ? goroutine->low : align_down(sp - 1, PAGE_MIN),
				      is_bounded ? goroutine->high : align_up(sp, PAGE_MIN), .go.g = goroutine->g};
	walk_start(walk);
	if (frame->state.phase == HIT_LEFT)
		walk->has_ended = walk->is_cut = true;
	walk->starts_at_site = is_inside;
}
#endif

void walk_from_hit(struct walk *walk, const struct probe_hit *hit)
{
	struct frame *frame = (struct frame *)hit;
	struct registers *registers = &walk->last_whole;
	uintptr_t caller_sp = (uintptr_t)hit->stack_args - ARCH_STACK_ARGS, site_frame;
	bool is_inside = !frame->state.site->entry || frame->state.phase == HIT_AFTER, is_found;

#ifdef AGENT
	const struct goroutine *goroutine = ((const struct thread *)*hot_thread_place())->goroutine;

	if (goroutine) {
		walk_from_go_hit(walk, frame, goroutine);
		return;
	}
#endif
	if (frame->state.phase == HIT_LEFT) {
		is_found = find_left_call(walk, (uintptr_t)hit->caller, caller_sp);
		walk_start(walk);
		walk->has_ended |= !is_found;
		walk->is_cut = !is_found;
		return;
	}
	unwind_hit_registers(frame, registers->of);
	registers->of[UNWIND_PC] = is_inside ? unwind_hit_pc(frame) : frame_return_address(frame);
	registers->of[UNWIND_SP] = is_inside ? unwind_hit_sp(frame) : caller_sp;
	registers->known = ALL_REGISTERS;
	registers->is_stopped = is_inside;
	registers->came_by_chain = false;
	stack_memory_start(&walk->memory, unwind_hit_sp(frame) - 1);
	walk_start(walk);
	/* After an instruction that led elsewhere, that place is a frame of its own. */
	if (is_inside && walk->pc - frame->state.site->address <= ARCH_PATCH_MAX)
		walk_frames(walk, &site_frame, 1);
}

int probe_backtrace(const struct probe_hit *hit, void **frames, int max)
{
	const struct hook *hook = (const struct hook *)((const struct frame *)hit)->state.hook;
	struct walk walk;
	size_t count;

	if (max <= 0 || !frames)
		return 0;
	frames[0] = (void *)(hook->site->hot.address - hook->inset);
	probe_mute();
	walk_from_hit(&walk, hit);
	count = walk_frames(&walk, (uintptr_t *)frames + 1, max - 1);
	probe_unmute();
	return 1 + (int)count;
}

bool is_in_signal_handler(void)
{
	struct stack_memory memory;
	struct registers registers;

	start_here(&registers, &memory);
	for (int count = 0; count < FRAMES_SEARCHED && frame_step(&registers, &memory); count++)
		if (registers.is_stopped)
			return true;
	return false;
}

bool walk_to_frame(uintptr_t sp, call_visitor *visit, void *context)
{
	struct stack_memory memory;
	struct registers registers;
	uintptr_t last = UINTPTR_MAX;

	start_here(&registers, &memory);
	for (int count = 0; count < FRAMES_JUMPED_MAX && frame_step(&registers, &memory); count++) {
		uintptr_t pc = registers.of[UNWIND_PC], here = registers.of[UNWIND_SP];
		bool is_stub = return_slot_at(pc);

		/* A frame that has grown since, by alloca(), has the wanted address inside it. */
		if (last < sp && sp < here && here - last < GROWN_FRAME_MAX)
			return true;
		if (visit && (!is_stub || pc % ARCH_STUB_SIZE == ARCH_STUB_RETURN))
			visit(pc, here, context);
		if (here == sp && !is_stub)
			return true;
		last = here;
	}
	return false;
}
