/*
 * The handler's own functions may be probed, and it may have interrupted a hit. So its hits get a stack of their own.
 * It is also shown where the program would be without us: a fault then panics, and a profile has the right function.
 */
#include "agent/go/go_signals.h"

#include "agent/go/go_threads.h"
#include "base/util.h"
#include "core/go/loaded.h"
#include "core/hit/site_table.h"
#include "core/modules/module.h"
#include "core/traps/faults.h"
#include "core/unwind/made_code.h"

#define NO_SAFE_POINT (-2)
#define CALL_BYTES_MAX 8

static void (*runtime_handler)(int signal, siginfo_t *info, void *context);
static uintptr_t vdso_low, vdso_size;

static bool is_in_hit(struct go_stack *stack, uintptr_t sp)
{
	return stack && (uintptr_t)go_frame_of(stack) - sp < GO_STACK_BYTES - sizeof *stack - ARCH_GO_FRAME;
}

/* Returns false unless the thread is in a detour or a hit. */
static bool find_program_position(struct go_stack *stack, struct go_position *position)
{
	const struct made_code *code = made_code_find(position->pc);
	const struct detour_row *row = code ? made_code_row(code, position->pc) : NULL;

	if (is_in_hit(stack, position->sp))
		*position = arch_go_hit_position(go_frame_of(stack));
	else if (row && !row->depth)
		position->pc = code->origin + row->pc;
	else
		return false;
	return true;
}

/* The runtime never preempts at a pc that it does not know. Otherwise it changes the context only after a fault. */
static void run_handler(struct go_stack *interrupted, int signal, siginfo_t *info, void *context)
{
	struct go_position real = arch_go_position(context), shown = real;
	bool is_fault = is_fault_signal(signal) && info->si_code > 0;
	uintptr_t in_detour = fault_show(info, context);
	bool shows = !is_fault && signal != GO_PREEMPTION && find_program_position(interrupted, &shown);

	if (shows)
		arch_go_set_position(context, shown);
	runtime_handler(signal, info, context);
	if (shows)
		arch_go_set_position(context, real);
	fault_resume(context, in_detour);
}

/* The runtime would look for a hop in the table of the function before it. To take the site's branch again is safe. */
static void step_off_hop(uintptr_t *pc)
{
	const struct made_code *code = made_code_find(*pc);

	if (code && code->in_module)
		*pc = code->origin;
}

static bool is_never_preempted(const struct go_table *table, const struct go_function *function)
{
	return function->flags & GO_ASSEMBLY || starts_with(function->name, "runtime.") ||
	       go_value_at(table, function, GO_UNSAFE_POINT, function->start) == NO_SAFE_POINT;
}

/* Such a function has no stack check either. A loop that calls it can be stopped only in its own code. */
static void back_out_of_function(void *context, const struct frame *frame)
{
	const struct hot_site *site = frame_go_site(frame);
	const struct go_table *table = site->entry ? go_table_at(site->address) : NULL;
	uintptr_t caller = table ? frame_go_caller(frame, frame_go_sp(frame)) : 0;
	struct go_function function;

	if (table && go_table_holds(table, caller - CALL_BYTES_MAX) &&
	    go_function_at(table, site->address, &function) && is_never_preempted(table, &function))
		arch_go_undo_call(context, (const uint8_t *)caller);
}

/* See enum go_preemption. Returns whether this one is missed. */
static bool meet_preemption(struct go_stack *stack, void *context)
{
	struct go_position position = arch_go_position(context);

	if (stack->preemption != PREEMPTION_REPEATED)
		return find_program_position(stack, &position);
	if (is_in_hit(stack, position.sp)) {
		stack->preemption = PREEMPTION_NONE;
		arch_go_take_back(context, go_frame_of(stack));
		back_out_of_function(context, go_frame_of(stack));
	}
	return false;
}

/* A detour that finds no counters makes a hit, which fetches them again. So this follows the handler's own hits. */
static void remember_preemption(struct thread *thread, struct go_stack *stack)
{
	stack->preemption = PREEMPTION_MISSED;
	for (unsigned set = 1; set < COUNTER_SETS; set++)
		STORE(thread->hot.counters[set], NULL);
}

/* A handler whose frame lay where this one does has been left by a jump. */
static OUT_OF_LINE void relay(int signal, siginfo_t *info, void *context)
{
	uintptr_t here = (uintptr_t)__builtin_frame_address(0);
	struct thread *thread = thread_join();
	struct go_stack *outer = thread ? go_stack_of(thread) : NULL, *inner;
	bool is_missed;

	if (outer && outer->handler_frame == here)
		outer = outer->outer;
	inner = outer ? go_stack_inner(outer) : NULL;
	if (inner)
		inner->handler_frame = here;
	if (outer)
		thread->hot.go_stack = inner;
	step_off_hop(arch_context_pc(context));
	is_missed = outer && signal == GO_PREEMPTION && meet_preemption(outer, context);
	run_handler(outer, signal, info, context);
	if (is_missed)
		remember_preemption(thread, outer);
	if (outer)
		thread->hot.go_stack = outer;
}

static void on_signal(int signal, siginfo_t *info, void *context)
{
	const struct site *site = signal == SIGTRAP ? site_find(arch_trap_address(info, context)) : NULL;

	if (site && site->trapped) {
		arch_trap_resume(context, LOAD(site->current)->code);
		return;
	}
	if (go_host.pointer_in_m)
		go_thread_set(arch_go_interrupted_g(context, *arch_context_pc(context) - vdso_low < vdso_size));
	relay(signal, info, context);
}

const struct replacement go_signal_handler = {(void *)on_signal, (void **)&runtime_handler, .is_passing = true};

void go_signals_prepare(void)
{
	for (const struct module *module = modules; module; module = module->next) {
		if (module->is_vdso) {
			vdso_low = module->low;
			vdso_size = module->high - module->low;
		}
	}
}
