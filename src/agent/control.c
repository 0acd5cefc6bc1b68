/* The agent's entry point, which `probe` calls on a thread that ptrace has stopped. */
#include "agent/control.h"

#include <stdio.h>

#include "agent/engine/ask_sites.h"
#include "agent/engine/operation.h"
#include "agent/engine/transaction.h"
#include "agent/follow/handlers.h"
#include "agent/follow/leave.h"
#include "agent/follow/own_system_calls.h"
#include "agent/follow/sandbox_watch.h"
#include "agent/follow/sessions.h"
#include "agent/methods/collectors.h"
#include "agent/runtime/loader_view.h"
#include "agent/runtime/own_mappings.h"
#include "base/syscalls.h"
#include "session/control.h"
#include "session/handover.h"

/* `probe` finds this by the note in entry.c. It holds the request, and the stack to run on. */
_Alignas(64) __attribute__((used)) char control_area[CONTROL_AREA_BYTES];

static int ask_ahead_of_arming(void *link)
{
	ask_sites_ahead(link);
	return 0;
}

/* There is one libprobe.so in a process, so its output can go only one way. */
static bool is_second_loader(const struct collector *collector)
{
	EACH_OPEN_COLLECTOR(other)
		if (other != collector && other->link.settings.handlers_path && link_is_alive(&other->link))
			return collector->link.settings.handlers_path;
	return false;
}

static int open_collector(void *context)
{
	const struct control *control = context;
	struct collector *collector;
	int error;

	collector = collector_open(control->fd, control->segment, &error);
	if (collector && collector->link.settings.handlers_path && !runtime.is_usual)
		return fail(ENOTSUP, LOAD_REFUSAL);
	if (collector)
		return is_second_loader(collector) ? fail(EBUSY, "another probe load is at work in it") : 0;
	if (error == -EBUSY)
		return fail(EBUSY, "five probe commands are at work in it already");
	return fail(-error, "it cannot map shared memory: %s", strerror(-error));
}

static int join(struct control *control)
{
	int error = loader_is_busy() ? -EAGAIN : operation_run(open_collector, control);

	if (control->fd >= 0)
		system_call(SYS_close, control->fd, 0, 0, 0, 0, 0);
	/* Nobody serves the channel yet, so the engine gets no link over which to wait for an answer. */
	if (!error)
		agent_transaction(NULL, true, ask_ahead_of_arming, &collector_of(control->token)->link);
	return error;
}

static int arm(struct collector *collector, struct control *control)
{
	int error = session_arm(collector, true);
	const char *why = !error && collector->link.settings.handlers_path && !collector->handlers
				  ? handlers_load(collector)
				  : NULL;

	if (why)
		snprintf(control->message, sizeof control->message, "%s", why);
	return why ? -ENOEXEC : error;
}

static int detach(struct collector *collector, struct control *control)
{
	int result = session_detach(collector, control);

	if (result >= 0)
		leave_describe(control);
	control->keeps_stubs = result > 0;
	control->needs_mending = handlers_left_patches();
	return result;
}

static int run(struct control *control)
{
	struct collector *collector = collector_of(control->token);

	switch (control->command) {
	case CONTROL_OPEN:
		control->fd = session_file(control->token, false);
		return 0;
	case CONTROL_JOIN:
		return join(control);
	case CONTROL_ARM:
		if (runtime.is_static && runtime.libc == LIBC_NONE && !own_system_calls_are_watched() &&
		    !control->has_set_thread_pointers) {
			control->thread_pointer = threads_waiting_pointer();
			return 0;
		}
		return collector ? arm(collector, control) : 0;
	case CONTROL_DETACH:
		return collector ? detach(collector, control) : 0;
	case CONTROL_MEND:
		handlers_mend();
		return 0;
	default:
		return leave_process(control);
	}
}

long agent_control(struct control *control);
long agent_control(struct control *control)
{
	const char *why;
	int result;

	lists_own_mappings |= !process_state;
	why = engine_start(control->auxv, &control->runtime);
	if (!why)
		sandbox_inherit(control + 1, control->filters_size);
	/* `probe` gives the thread its own pointer back. With no libc, that is Go's even if there is a loader. */
	if (!why && (runtime.libc == LIBC_GO || runtime.libc == LIBC_NONE) && !thread_lend_pointer())
		why = "it has no libc, and its threads cannot be given a thread pointer";
	if (why) {
		snprintf(control->message, sizeof control->message, "%s", why);
		return why == loader_is_starting ? -EAGAIN : -ENOTSUP;
	}
	operations_on_stopped_thread(&control->signal_mask);
	result = run(control);
	operations_on_stopped_thread(NULL);
	if (control->command == CONTROL_DETACH)
		vec_unmap_spares();
	if (result < 0 && control->command != CONTROL_LEAVE && !control->message[0])
		snprintf(control->message, sizeof control->message, "%s", probe_last_error());
	return result;
}
