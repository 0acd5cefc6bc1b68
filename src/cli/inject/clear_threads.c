#include "cli/inject/clear_threads.h"

#include <linux/kcmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"
#include "cli/ptrace/remote_stack.h"
#include "cli/ptrace/thread_status.h"
#include "session/process_id.h"

#define DWARF_REGISTERS 66
#define UNWINDER "libgcc_s.so" /* which may hold a pointer into our tables */

struct clearing {
	pid_t pid;
	const struct remains *remains;
	bool searches_memory;
	struct address_space *space;
	struct vec stack_pointers;
	bool may_unstub, keeps_stub; /* of the thread at hand */
};

/* A program that links the library has stubs of its own. */
static void on_stub(uintptr_t at, uintptr_t stub, uintptr_t caller, void *context)
{
	struct clearing *clearing = context;

	if (remains_hold(clearing->remains, stub))
		clearing->keeps_stub |=
			!clearing->may_unstub || !space_write(clearing->space, at, &caller, sizeof caller);
}

static void unstub_registers(const struct clearing *clearing, struct tracee *tracee)
{
	for (unsigned number = 0; number < DWARF_REGISTERS; number++) {
		uint64_t *word = (uint64_t *)arch_remote_register(&tracee->registers, number);

		if (word && remains_hold(clearing->remains, *word))
			*word = past_return_stub(clearing->space, *word);
	}
}

static bool has_frame_of_ours(const struct clearing *clearing, const struct remote_stack *stack)
{
	for (size_t i = 0; i < stack->count; i++) {
		const struct remote_module *module = space_module(clearing->space, stack->frames[i]);

		if (is_agents_code(clearing->remains, clearing->space, stack->frames[i]) ||
		    (module && starts_with(module->name, UNWINDER)))
			return true;
	}
	return false;
}

/* Where the tables end, any word of the rest may be a return address. */
static bool rest_is_clear(const struct clearing *clearing, const struct remote_stack *stack)
{
	const struct mapping *mapping = maps_find(&clearing->space->maps, stack->last_sp);

	return stack->is_certain ||
	       (mapping && !range_leads_to_agent(clearing->remains, clearing->space, stack->last_sp, mapping->end));
}

static enum sighting judge(struct clearing *clearing, const struct remote_stack *stack)
{
	if (has_frame_of_ours(clearing, stack))
		return NOT_YET;
	if (clearing->keeps_stub || !rest_is_clear(clearing, stack))
		return IN_DOUBT;
	return vec_append(&clearing->stack_pointers, &stack->sp, sizeof stack->sp) ? SETTLED : IN_DOUBT;
}

/* A child of vfork() runs our code in this memory, and is none of its threads. */
static bool waits_for_child(const struct remote_syscall *call)
{
#ifdef SYS_vfork
	if (call->number == SYS_vfork)
		return true;
#endif
	return call->number == SYS_clone || call->number == SYS_clone3;
}

/* With one frame only, the return address may be in a register. */
static enum sighting look_at_sleeper(struct address_space *space, pid_t tid, const struct remote_syscall *call,
				     void *context)
{
	static struct remote_stack stack;
	struct clearing *clearing = context;

	if (waits_for_child(call) || is_agents_code(clearing->remains, space, call->pc))
		return NOT_YET;
	clearing->space = space;
	clearing->may_unstub = clearing->keeps_stub = false;
	stack = (struct remote_stack){.on_stub = on_stub, .context = clearing};
	unwind_sleeping_stack(space, tid, call, &stack);
	return stack.count > 1 ? judge(clearing, &stack) : IN_DOUBT;
}

/*
 * A trap's signal is pending, then being delivered, and then blocked until its handler returns. A thread sleeps in no
 * system call meanwhile.
 */
static bool may_have_trapped(const struct tracee *tracee)
{
	struct thread_status status = thread_status(tracee->pid, tracee->tid);

	return tracee->signal == SIGTRAP || has_exited(&status) ||
	       (status.pending | status.blocked) & SIGNAL_BIT(SIGTRAP);
}

static enum sighting look_at_stopped(struct address_space *space, struct tracee *tracee, void *context)
{
	static struct remote_stack stack;
	struct clearing *clearing = context;

	if (is_agents_code(clearing->remains, space, tracee_pc(tracee)) ||
	    (clearing->remains->had_go_traps && may_have_trapped(tracee)))
		return NOT_YET;
	clearing->space = space;
	clearing->may_unstub = !arch_remote_has_shadow_stack(tracee->tid);
	clearing->keeps_stub = false;
	if (clearing->may_unstub)
		unstub_registers(clearing, tracee);
	if (is_agents_code(clearing->remains, space, arch_remote_link_register(&tracee->registers)))
		return NOT_YET;
	stack = (struct remote_stack){.on_stub = on_stub, .context = clearing};
	unwind_remote_stack(space, tracee, &stack);
	return judge(clearing, &stack);
}

static bool shares_its_memory(pid_t pid, pid_t tid)
{
	struct vec pids = {0};
	bool found = false;

	list_processes(&pids);
	VEC_EACH(&pids, const pid_t, other)
		found = found || (*other != pid && syscall(SYS_kcmp, tid, *other, KCMP_VM, 0, 0) == 0);
	vec_free(&pids);
	return found;
}

static bool conclude(struct address_space *space, void *context)
{
	struct clearing *clearing = context;
	pid_t tid = live_thread(clearing->pid);

	return !clearing->searches_memory ||
	       (!shares_its_memory(clearing->pid, tid) &&
		!memory_leads_to_agent(clearing->remains, space, tid, &clearing->stack_pointers));
}

bool clear_threads(pid_t pid, const struct remains *remains, bool searches_memory)
{
	struct clearing clearing = {pid, remains, searches_memory};

	return remains->count &&
	       survey_threads(&(struct survey){pid, look_at_sleeper, look_at_stopped, conclude, &clearing});
}
