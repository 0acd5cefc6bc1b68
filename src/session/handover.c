#include "session/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/syscalls.h"
#include "session/control.h"

void session_file_name(uint64_t token, char name[SESSION_FILE_NAME_SIZE])
{
	snprintf(name, SESSION_FILE_NAME_SIZE, "probe-session-%" PRIx64, token);
}

int session_file(uint64_t token, bool survives_exec)
{
	struct flock lock = {.l_type = F_RDLCK};
	char name[SESSION_FILE_NAME_SIZE];
	long fd, error;

	session_file_name(token, name);
	fd = system_call(SYS_memfd_create, (long)name, MFD_ALLOW_SEALING | (survives_exec ? 0 : MFD_CLOEXEC), 0, 0, 0,
			 0);
	error = fd < 0 ? fd : system_call(SYS_fcntl, fd, F_OFD_SETLK, (long)&lock, 0, 0, 0);
	if (fd >= 0 && error)
		system_call(SYS_close, fd, 0, 0, 0, 0, 0);
	return (int)(error ? error : fd);
}

int handover_file(uint64_t token, bool has_loader)
{
	int fd = session_file(token, true);
	long spare = fd >= 0 && has_loader ? system_call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0, 0, 0, 0) : -1;

	if (spare >= 0)
		system_call(SYS_close, spare, 0, 0, 0, 0, 0);
	if (spare != -EMFILE)
		return fd;
	system_call(SYS_close, fd, 0, 0, 0, 0, 0);
	return -EMFILE;
}

void handover_list_add(char list[HANDOVER_LIST_SIZE], enum handed_item item, int number)
{
	size_t used = strlen(list);

	snprintf(list + used, HANDOVER_LIST_SIZE - used, "%s%c%d", used ? "," : "", item, number);
}

const char *last_variable(char *const environment[], const char *prefix)
{
	const char *value = NULL;

	for (; environment && *environment; environment++)
		if (starts_with(*environment, prefix))
			value = *environment + strlen(prefix);
	return value;
}

static size_t count_of(char *const environment[])
{
	size_t count = 0;

	while (environment && environment[count])
		count++;
	return count;
}

static char *const *first_preload(char *const environment[])
{
	while (environment && *environment && !starts_with(*environment, PRELOAD_VARIABLE))
		environment++;
	return environment && *environment ? environment : NULL;
}

size_t handover_size(char *const environment[], const char *agent)
{
	const char *last = last_variable(environment, PRELOAD_VARIABLE);
	size_t own = last ? MAX(strlen(last), strlen(*first_preload(environment))) + 1 : 0;

	return (count_of(environment) + HANDOVER_ADDED + 1) * sizeof(char *) + sizeof PRELOAD_VARIABLE + own +
	       strlen(agent) + sizeof HANDOVER_VARIABLE + HANDOVER_LIST_SIZE;
}

void handover_swap_preloads(char **environment, char **added)
{
	char **first = (char **)first_preload(environment), *kept = *first;

	*first = *added;
	*added = kept;
}

/*
 * The program's own preloads come first, so that they keep their precedence, except that musl runs their constructors
 * in this order. One of them may be the agent already.
 */
char **handover_environment(void *room, char *const environment[], const char *agent, const char *list, bool is_musl)
{
	const char *own = last_variable(environment, PRELOAD_VARIABLE);
	size_t count = count_of(environment);
	char **variables = room, *text = (char *)(variables + count + HANDOVER_ADDED + 1);

	if (own && is_musl)
		own = *first_preload(environment) + strlen(PRELOAD_VARIABLE);
	for (size_t i = 0; i < count; i++)
		variables[i] = environment[i];
	variables[count] = text;
	text = stpcpy(text, PRELOAD_VARIABLE);
	if (!own || strstr(own, AGENT_FILE_NAME))
		text = stpcpy(text, own ? own : agent);
	else
		text = stpcpy(stpcpy(stpcpy(text, is_musl ? agent : own), ":"), is_musl ? own : agent);
	variables[count + 1] = ++text;
	stpcpy(stpcpy(text, HANDOVER_VARIABLE), list);
	variables[count + HANDOVER_ADDED] = NULL;
	if (is_musl)
		handover_swap_preloads(variables, &variables[count]);
	return variables;
}
