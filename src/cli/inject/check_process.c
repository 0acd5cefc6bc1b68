#include "cli/inject/check_process.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/common/check_go.h"
#include "cli/common/describe_runtime.h"
#include "cli/inject/filters.h"
#include "cli/ptrace/permission.h"
#include "cli/ptrace/remote_exports.h"
#include "cli/ptrace/thread_status.h"
#include "query/complaint.h"

static bool check_status(pid_t pid)
{
	struct vec text = {0};
	const char *status = read_thread_file(pid, pid, "status", &text) ? NULL : text.data;
	long tracer = status ? strtol(status_field(status, "TracerPid"), NULL, 10) : 0;
	bool good = false;

	if (!status)
		complain("no such process");
	else if (pid == getpid())
		complain("it is this command itself");
	else if (strtol(status_field(status, "Tgid"), NULL, 10) != pid)
		complain("it is a thread; give its process, %ld", strtol(status_field(status, "Tgid"), NULL, 10));
	else if (tracer && !is_brief_tracer(tracer))
		complain("it is already traced by process %ld", tracer);
	else if (*status_field(status, "State") == 'T')
		complain("it is stopped; send it SIGCONT first");
	else if (!live_thread(pid))
		complain("it has exited");
	else if (*status_field(status, "Seccomp") == '1')
		complain("it is in strict seccomp mode, which allows nothing that the agent needs");
	else if (!threads_share_filters(pid))
		complain("one of its threads has a seccomp filter of its own");
	else
		good = true;
	vec_free(&text);
	return good;
}

static struct remote_module *find_libc(struct address_space *space)
{
	VEC_EACH(&space->maps.mappings, const struct mapping, mapping) {
		struct remote_module *module =
			mapping->inode && mapping->protection & PROT_EXEC ? space_module(space, mapping->start) : NULL;

		if (module && module->is_libc)
			return module;
	}
	return NULL;
}

/* One that has only just started may have no libc yet, and then the agent has the last word. */
static const char *load_refused(struct address_space *space, const struct runtime *described)
{
	struct remote_module *libc = find_libc(space), *loader = space_module(space, space->loader_start);
	bool is_other = libc ? !remote_export_named(space, libc, "_dl_find_object") : loader && !loader->is_loader;

	return described->is_static || is_other ? LOAD_REFUSAL : NULL;
}

static bool check_program(pid_t tid, struct address_space *space, const struct subcommand *subcommand)
{
	char path[64], program[PATH_MAX];
	struct runtime described;
	const char *why;

	snprintf(path, sizeof path, "/proc/%d/exe", tid);
	if (readlink(path, program, sizeof program) < 0)
		return complain("it is a kernel thread, or has just exited");
	why = go_program_refused(path, subcommand) ?: describe_process(tid, &described);
	if (!why && subcommand->operands == TAKES_HANDLERS)
		why = load_refused(space, &described);
	return !why || complain("%s", why);
}

bool check_process(pid_t pid, const struct subcommand *subcommand)
{
	struct address_space space;
	bool good;

	if (!check_status(pid))
		return false;
	good = space_open(pid, &space) && check_program(live_thread(pid), &space, subcommand);
	space_close(&space);
	return good;
}
