#include "core/hit/small_stack.h"

#include "core/hit/hazards.h"
#include "core/hit/hook.h"
#include "core/hit/thread.h"
#include "core/hit/thread_storage.h"

#define SMALL_BELOW (32 << 10)

/* Stand-ins save the vector registers, and call little. */
#define STAND_IN_STACK (4 * STACK_UNIT)

static bool holds(struct small_stack stack, uintptr_t address)
{
	return address - stack.low < stack.size;
}

static void set_stack(struct thread *thread, struct small_stack stack)
{
	thread->small_stack = stack;
	COMPILER_BARRIER();
	if (thread_is_idle(thread))
		thread_unmark(thread);
}

struct small_stack small_stack_enter(const stack_t *stack)
{
	struct small_stack given = {(uintptr_t)stack->ss_sp, stack->ss_size}, before = {0};
	struct thread *thread = this_thread.self;

	if (thread)
		before = thread->small_stack;
	if (given.size >= SMALL_BELOW || !holds(given, (uintptr_t)__builtin_frame_address(0)))
		return before;
	thread = thread ? thread : thread_join();
	if (thread)
		set_stack(thread, given);
	return before;
}

void small_stack_leave(struct small_stack before)
{
	struct thread *thread = this_thread.self;

	if (thread)
		set_stack(thread, before);
}

bool small_stack_lacks(const struct thread *thread, uintptr_t here, size_t bytes)
{
	return holds(thread->small_stack, here) && here - thread->small_stack.low < bytes + frame_extra_stack();
}

static size_t stack_taken_by(const struct hook *hook)
{
	const struct probe *probe = hook->group->probe;

	if (probe->replaces || probe->counts || hook->group->assists)
		return 0;
	if (probe->internal)
		return STAND_IN_STACK;
	return hook->group->markers || probe->entry_path > ARCH_INTEGER_PATH ? WALKING_HIT_STACK : LIGHT_HIT_STACK;
}

bool small_stack_refuses_hit(struct thread *thread, uintptr_t frame, const struct hot_site *site)
{
	size_t needed = 0;
	bool outermost, has_stand_in = false;

	if (!holds(thread->small_stack, frame)) {
		thread->small_stack.size = 0;
		return false;
	}
	outermost = thread_peek(thread);
	EACH_HOOK_OF_SITE((const struct site *)site, hook) {
		needed = MAX(needed, stack_taken_by(hook));
		has_stand_in |= hook->group->probe->internal && stack_taken_by(hook);
	}
	thread_end_peek(thread, outermost);
	if (!needed || !small_stack_lacks(thread, frame, needed))
		return false;
	if (has_stand_in)
		hazard_note(HAZARD_SMALL_STACK);
	return true;
}
