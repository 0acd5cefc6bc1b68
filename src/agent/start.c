/*
 * The agent's start in a program that preloads it: under `probe`, or alone with PROBE. The loader runs this before
 * every other constructor, libc's too. A static program comes here from entry.c.
 */
#include "agent/start.h"

#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "agent/engine/ask.h"
#include "agent/engine/operation.h"
#include "agent/engine/threads.h"
#include "agent/engine/transaction.h"
#include "agent/follow/handlers.h"
#include "agent/follow/sandbox_watch.h"
#include "agent/follow/sessions.h"
#include "agent/methods/collectors.h"
#include "agent/runtime/loader_view.h"
#include "agent/shim.h"
#include "base/syscalls.h"
#include "core/probes/stand_ins.h"
#include "session/control.h"

/* AddressSanitizer ends a program in which it is not the first library, unless told that this is meant. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
PROBE_API const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void leave(int status)
{
	system_call(SYS_exit_group, status, 0, 0, 0, 0, 0);
}

/* `why` is NULL if all went well. What is wrong with a target ends only the first program. */
static void finish_start(struct collector *collector, const char *why)
{
	const struct settings *settings = &collector->link.settings;

	if (settings->is_first && link_is_alive(&collector->link)) {
		tell(&collector->link, REQUEST_STARTED, why, why ? strlen(why) + 1 : 0);
		if (why || (settings->only_plans && !settings->each_process))
			leave(why ? FAILURE : 0);
	} else if (why && link_is_alive(&collector->link)) {
		link_note_unprobed(&collector->link, NULL, why);
	}
	if (settings->only_plans && settings->each_process)
		tell(&collector->link, REQUEST_REPORT, NULL, 0);
}

static int (*libc_start_main)(long, long, long, long, long, long, long);

/* dlopen() works only once libc has started. This is after the libraries' constructors, and before the program's own.
 */
static int start_main(long a, long b, long c, long d, long e, long f, long g)
{
	EACH_OPEN_COLLECTOR(collector)
		if (collector->link.settings.handlers_path && collector->is_armed)
			finish_start(collector, handlers_load(collector));
	return libc_start_main(a, b, c, d, e, f, g);
}

static int watch_main(void *unused)
{
	static const struct stand_in function = {"libc.so.6:__libc_start_main",
						 {(void *)start_main, (void **)&libc_start_main}};
	static struct probe *probe;

	(void)unused;
	return stand_ins_attach(&function, 1, &probe);
}

/* libpthread starts us itself: see __libc_pthread_init(). */
static bool has_started_late(void)
{
	const char *first = first_started_library();

	return first && agent_link_map() && first != file_name(agent_link_map()->l_name) &&
	       !starts_with(first, "libpthread");
}

static void start_session(struct collector *collector)
{
	bool loads = collector->link.settings.handlers_path;
	int error = session_arm(collector, false);

	if (!error && !loads && has_started_late())
		link_note_unprobed(&collector->link, NULL,
				   "a library that is linked with -z initfirst started before the agent, so the calls "
				   "of libraries' constructors may be missing");
	if (!error && loads)
		error = agent_transaction(&collector->link, false, watch_main, NULL);
	if (error || !loads)
		finish_start(collector, error ? probe_last_error() : NULL);
}

static void join(int fd, int segment, bool has_engine)
{
	struct collector *collector;
	int error;

	collector = has_engine ? collector_open(fd, segment, &error) : NULL;
	if (collector && collector->link.header->filters && link_cover(&collector->link, 0))
		sandbox_inherit(link_at(&collector->link, collector->link.header->filters),
				collector->link.header->filters_size);
	if (fd >= 0)
		close(fd);
}

struct handed {
	bool has_copy;
	enum shim_place own_session; /* SHIM_IN_FIRST_PROGRAM unless one is asked for */
};

static struct handed take_handover(const char *list, bool has_engine)
{
	struct handed handed = {0};

	while (*list) {
		char item = *list++;
		int number = (int)strtol(list, (char **)&list, 10);

		list += *list == ',';
		handed.has_copy |= item == HANDED_AGENT;
		if (item == HANDED_FILE)
			join(number, -1, has_engine);
		else if (item == HANDED_SEGMENT)
			join(-1, number, has_engine);
		else if (item == HANDED_AGENT)
			close(number);
		else
			handed.own_session = number;
	}
	return handed;
}

/*
 * The auxiliary vector follows the environment, and some programs find it that way. So the two words that come free are
 * made an entry of it that means nothing. The strings are wiped for /proc/PID/environ.
 */
static void hide_variables(char **added)
{
	for (size_t i = 0; i < HANDOVER_ADDED; i++)
		memset(added[i], 0, strlen(added[i]));
	added[0] = NULL;
	added[1] = (char *)AT_IGNORE;
}

static bool is_handover(char **environment, char **end)
{
	return end - environment >= HANDOVER_ADDED && starts_with(end[-1], HANDOVER_VARIABLE) &&
	       starts_with(end[-2], PRELOAD_VARIABLE);
}

/* A debugger would open the path of the agent's copy, and find a descriptor of its own. */
static void rename_copy(void)
{
	static char name[] = AGENT_FILE_NAME;

	agent_link_map()->l_name = name;
}

static void start_alone(const char *words, enum shim_place place)
{
	int fd, segment;

	if (!shim_start_helper(words, place, &fd, &segment))
		leave(FAILURE);
	join(fd, segment, true);
}

void start_agent(struct initial_stack stack, const struct runtime *described)
{
	static bool has_started;
	char **end = stack.environment;
	struct handed handed = {0};
	const char *words = described ? NULL : last_variable(stack.environment, WORDS_VARIABLE);
	bool has_engine, is_handed;

	while (*end)
		end++;
	is_handed = is_handover(stack.environment, end);
	if (words && !words[strspn(words, " \t\n")])
		words = NULL;
	/* __libc_pthread_init() may yet be called, on any stack. */
	if (!is_handed && !words)
		loader_view_start(stack.auxv, described);
	if (has_started || (!is_handed && !words))
		return;
	has_started = true;
	has_engine = !engine_start(stack.auxv, described);
	/* A privileged program takes no orders from its environment. */
	if (getauxval(AT_SECURE))
		return;
	if (is_handed) {
		handed = take_handover(end[-1] + strlen(HANDOVER_VARIABLE), has_engine);
		if (runtime.libc == LIBC_MUSL && !runtime.is_static)
			handover_swap_preloads(stack.environment, end - HANDOVER_ADDED);
		hide_variables(end - HANDOVER_ADDED);
	}
	if (described && !(has_engine && thread_lend_pointer()))
		return;
	if (has_engine && handed.has_copy && agent_link_map())
		rename_copy();
	if (has_engine && words && (!is_handed || handed.own_session))
		start_alone(words, handed.own_session);
	EACH_OPEN_COLLECTOR(collector)
		start_session(collector);
}

/* musl gives a constructor no arguments. */
__attribute__((constructor)) static void start(int count, char **arguments, char **environment)
{
	struct initial_stack stack;

	if ((uintptr_t)environment == (uintptr_t)arguments + (count + 1L) * sizeof *arguments && count >= 0)
		start_agent(initial_stack_of(count, arguments), NULL);
	else if (initial_stack_find(&stack))
		start_agent(stack, NULL);
}

/*
 * Only one library can be first, and before glibc 2.34 libpthread takes that place from us. It calls this function of
 * libc's as it starts, which nothing else does.
 */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
PROBE_API void *__libc_pthread_init(void *generation, void *reclaim, void *functions);
void *__libc_pthread_init(void *generation, void *reclaim, void *functions)
{
	struct initial_stack stack = {0};
	void *(*original)(void *, void *, void *), *result;
	bool is_starting = !getauxval(AT_PAGESZ) && initial_stack_find(&stack);

	if (is_starting)
		loader_view_start(stack.auxv, NULL);
	original = libc_export("__libc_pthread_init");
	result = original ? original(generation, reclaim, functions) : NULL;
	if (is_starting)
		start_agent(stack, NULL);
	return result;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
