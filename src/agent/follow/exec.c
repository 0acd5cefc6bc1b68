#include "agent/follow/exec.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "agent/engine/ask.h"
#include "agent/engine/threads.h"
#include "agent/methods/collectors.h"
#include "agent/runtime/sandbox.h"
#include "base/syscalls.h"
#include "core/hit/open_calls.h"
#include "core/hit/small_stack.h"
#include "core/hit/thread_storage.h"
#include "core/traps/sigtrap_action.h"
#include "session/control.h"
#include "session/handover.h"
#include "session/program_kind.h"

#define FOLLOWING_STACK ((size_t)4 * STACK_UNIT)

struct exec_plan {
	const char *name; /* of the program, for the report */
	char list[HANDOVER_LIST_SIZE];
	char agent[HANDOVER_LIST_SIZE];
	const char *agent_path;
	struct program_kind kind;
	int fds[COLLECTORS_MAX + 1];
	size_t fd_count;
	bool asked[COLLECTORS_MAX];
};

static int open_file(struct exec_plan *plan, uint64_t token)
{
	int fd = handover_file(token, !plan->kind.is_static);

	if (fd >= 0)
		plan->fds[plan->fd_count++] = fd;
	return fd;
}

static void close_files(struct exec_plan *plan, size_t kept)
{
	while (plan->fd_count > kept)
		system_call(SYS_close, plan->fds[--plan->fd_count], 0, 0, 0, 0, 0);
}

/* The next program may have another root, mount namespace or user. */
static bool can_reach_agent(const struct link *link, const char *path)
{
	long fd = can_preload(path)
			  ? system_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC | O_NONBLOCK, 0, 0, 0)
			  : -1;
	struct stat status;
	bool same = fd >= 0 && !system_call(SYS_newfstatat, fd, (long)"", (long)&status, AT_EMPTY_PATH, 0, 0) &&
		    status.st_dev == link->settings.agent_device && status.st_ino == link->settings.agent_inode;

	if (fd >= 0)
		system_call(SYS_close, fd, 0, 0, 0, 0, 0);
	return same;
}

/* Sets `fd` to a file for `probe` to copy the agent into, if one is needed. Returns why there is no way, or NULL. */
static const char *place_agent(struct exec_plan *plan, const struct link *link, int32_t *fd)
{
	const char *path = link_at(link, link->settings.agent_path);
	struct stat status;

	if (!plan->agent_path && !plan->kind.is_static && can_reach_agent(link, path))
		plan->agent_path = path;
	if (plan->agent_path)
		return NULL;
	*fd = open_file(plan, link->settings.token);
	if (*fd < 0)
		return *fd == -EMFILE ? DESCRIPTORS_REFUSAL : "no memory file can be made for the agent";
	snprintf(plan->agent, sizeof plan->agent, AGENT_COPY_PATH, *fd);
	if (!plan->kind.is_static && system_call(SYS_newfstatat, AT_FDCWD, (long)plan->agent, (long)&status, 0, 0, 0))
		return "neither the agent's file nor /proc can be seen from its root";
	return NULL;
}

static void note_unfollowed(struct exec_plan *plan, struct collector *collector, const char *why)
{
	link_note_unprobed(&collector->link, plan->name, why);
	/* Nothing would tell when it ends, in time for its parent to find the report. */
	if (collector->link.settings.each_process) {
		plan->asked[collector->index] = true;
		tell(&collector->link, REQUEST_REPORT, NULL, 0);
	}
}

static void take_answer(struct exec_plan *plan, const struct channel_question *question,
			const struct channel_answer *answer)
{
	if (question->agent_fd >= 0) {
		plan->agent_path = plan->agent;
		handover_list_add(plan->list, HANDED_AGENT, question->agent_fd);
	}
	if (answer->other_words || answer->segment >= 0)
		close_files(plan, plan->fd_count - (question->channel_fd >= 0));
	if (answer->other_words)
		handover_list_add(plan->list, HANDED_OWN_SESSION,
				  answer->keeps_name ? SHIM_IN_FIRST_PROCESS : SHIM_IN_LATER_PROCESS);
	else if (answer->segment >= 0)
		handover_list_add(plan->list, HANDED_SEGMENT, answer->segment);
	else
		handover_list_add(plan->list, HANDED_FILE, question->channel_fd);
}

static void hand_over(struct exec_plan *plan, struct collector *collector, const char *words)
{
	const struct sandbox *filters = LOAD(sandbox);
	size_t fds_before = plan->fd_count;
	struct channel_question question = {.agent_fd = -1,
					    .filters_size = filters ? filters->size : 0,
					    .program_fd = plan->kind.is_static ? plan->kind.fd : -1,
					    .tid = plan->kind.is_static ? current_tid() : 0};
	const struct request_part parts[] = {{&question, sizeof question},
					     {plan->name, strlen(plan->name) + 1},
					     {words, strlen(words) + 1},
					     {filters ? filters->words : NULL, question.filters_size}};
	struct reply reply = {.why = place_agent(plan, &collector->link, &question.agent_fd)};
	int error = -ENOENT;

	if (!reply.why) {
		/* Without a file, `probe` makes a segment, which takes no descriptor. */
		question.channel_fd = open_file(plan, collector->link.settings.token);
		error = ask(&collector->link, REQUEST_CHANNEL, parts, COUNT_OF(parts), &reply);
	}
	plan->asked[collector->index] |= !error;
	if (!error)
		take_answer(plan, &question, (const struct channel_answer *)reply.message.at);
	else
		close_files(plan, fds_before);
	if (error && error != -ECANCELED)
		note_unfollowed(plan, collector, reply.why);
	reply_end(&reply);
}

/* The shim alone follows a program whose variables were taken away too. */
static const char *shim_words(const struct exec_call *call)
{
	const char *preloads = last_variable(call->environment, PRELOAD_VARIABLE);
	const char *words = last_variable(call->environment, WORDS_VARIABLE);

	return preloads && words && strstr(preloads, AGENT_FILE_NAME) ? words : "";
}

static struct program_kind foresee(const struct exec_call *call)
{
	static const long needed[] = {SYS_newfstatat, SYS_openat, SYS_pread64, SYS_close, SYS_getpid};

	for (size_t i = 0; i < COUNT_OF(needed); i++)
		if (!sandbox_allows(needed[i]))
			return (struct program_kind){true,
						     .refusal = "its seccomp filter forbids what following it takes"};
	if (call->environment && sandbox_allows(SYS_rt_sigprocmask) && !is_readable((uintptr_t)call->environment))
		return (struct program_kind){false};
	return program_kind(call->directory, call->path, call->flags);
}

/* Why the loader would never start the agent, or NULL. For ldd it would also name it among the libraries. */
static const char *loader_refused(const struct program_kind *kind, const struct exec_call *call)
{
	char *const *words = kind->is_loader ? call->arguments : NULL;

	if (words && sandbox_allows(SYS_rt_sigprocmask) && !is_readable((uintptr_t)words))
		words = NULL;
	if ((words && words[0] && words[1] && strcmp(words[1], "--list") == 0) ||
	    (!kind->is_static && !kind->is_musl && last_variable(call->environment, "LD_TRACE_LOADED_OBJECTS=")))
		return "the loader only lists its libraries";
	return words ? loaded_program_refused(words) : NULL;
}

/* Returns the environment to give. */
static char *const *prepare(struct exec_plan *plan, const struct exec_call *call)
{
	struct program_kind kind = plan->kind = foresee(call);
	void *room;

	if (kind.is_static && !sandbox_allows_bootstrap())
		kind.refusal = "its seccomp filter forbids what following it takes";
	if (!kind.runs)
		return call->environment;
	if (last_variable(call->environment, HANDOVER_VARIABLE))
		kind.refusal = "another probe command runs it";
	if (!kind.refusal)
		kind.refusal = loader_refused(&kind, call);
	plan->name = *call->path || !call->arguments || !*call->arguments ? call->path : *call->arguments;
	EACH_OPEN_COLLECTOR(collector) {
		if (link_is_alive(&collector->link) && kind.refusal)
			note_unfollowed(plan, collector, kind.refusal);
		else if (link_is_alive(&collector->link))
			hand_over(plan, collector, kind.is_static ? "" : shim_words(call));
	}
	if (kind.is_static)
		system_call(SYS_close, kind.fd, 0, 0, 0, 0, 0);
	room = plan->list[0] ? thread_scratch(handover_size(call->environment, plan->agent_path)) : NULL;
	if (!room)
		close_files(plan, 0);
	return room ? handover_environment(room, call->environment, plan->agent_path, plan->list, kind.is_musl)
		    : call->environment;
}

static void take_back(struct exec_plan *plan, const char *why_unfollowed)
{
	channels_hold();
	EACH_OPEN_COLLECTOR(collector) {
		if (!plan->asked[collector->index])
			continue;
		tell(&collector->link, REQUEST_RESUME, NULL, 0);
		plan->asked[collector->index] = false;
		if (why_unfollowed)
			note_unfollowed(plan, collector, why_unfollowed);
	}
	channels_release();
	close_files(plan, 0);
}

static long run(const struct exec_call *call, char *const *environment)
{
	struct before_exec before = signals_before_exec();

	return signals_after_exec(&before, call->run(call, environment));
}

static OUT_OF_LINE long follow(const struct exec_call *call)
{
	struct exec_plan plan = {0};
	char *const *environment;
	long result;

	channels_hold();
	environment = prepare(&plan, call);
	channels_release();
	result = run(call, environment);
	if (environment != call->environment && (result == -1 ? *thread_errno() : -result) == E2BIG) {
		take_back(&plan, "its arguments and environment leave no room for the agent's");
		result = run(call, call->environment);
	}
	take_back(&plan, NULL);
	return result;
}

/* The stack may be short in a handler for crashes that starts a debugger. */
long exec_followed(const struct exec_call *call)
{
	bool lacks_stack = small_stack_lacks_for_call(FOLLOWING_STACK);

	if (this_thread.self)
		calls_expect_exec(this_thread.self, (uintptr_t)__builtin_frame_address(0));
	if (!lacks_stack)
		return follow(call);
	channels_hold();
	collectors_note_unprobed("it ran a program from a signal stack with no room to follow it");
	channels_release();
	return run(call, call->environment);
}
