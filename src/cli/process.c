#include "cli/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/cli.h"

bool process_read(const struct process *process, uintptr_t address, void *to, size_t size)
{
	return pread(process->memory, to, size, (off_t)address) == (ssize_t)size;
}

bool complain_of_permission(pid_t pid, struct complaint *complaint)
{
	struct vec scope = {0};
	struct stat status;
	char path[64];
	int level = file_read("/proc/sys/kernel/yama/ptrace_scope", 64, &scope) ? 0 : *(char *)scope.data - '0';

	vec_free(&scope);
	snprintf(path, sizeof path, "/proc/%d/status", pid);
	if (level == 3 || (level && stat(path, &status) == 0 && status.st_uid == geteuid()))
		return complain(complaint, "no permission, because Yama's kernel.yama.ptrace_scope is %d; %s", level,
				level == 3 ? "run the program under probe"
					   : "set it to 0, use sudo, or run the program under probe");
	return complain(complaint, "no permission: it belongs to another user, or does not allow tracing");
}

static bool check_status(pid_t pid, struct complaint *complaint)
{
	struct vec text = {0};
	const char *status = read_thread_file(pid, pid, "status", &text) ? NULL : text.data;
	long tracer = status ? strtol(status_field(status, "TracerPid"), NULL, 10) : 0;
	bool good = false;

	if (!status)
		complain(complaint, "no such process");
	else if (pid == getpid())
		complain(complaint, "it is this command itself");
	else if (strtol(status_field(status, "Tgid"), NULL, 10) != pid)
		complain(complaint, "it is a thread; give its process, %ld",
			 strtol(status_field(status, "Tgid"), NULL, 10));
	else if (tracer && !is_brief_tracer(tracer))
		complain(complaint, "it is already traced by process %ld", tracer);
	else if (*status_field(status, "State") == 'T')
		complain(complaint, "it is stopped; send it SIGCONT first");
	else if (*status_field(status, "State") == 'Z')
		complain(complaint, "it has exited, or its main thread has");
	else if (*status_field(status, "Seccomp") == '1')
		complain(complaint, "it is in strict seccomp mode, which would kill it for loading a library");
	else
		good = true;
	vec_free(&text);
	return good;
}

bool is_brief_tracer(long pid)
{
	struct vec name = {0};
	bool ours =
		read_thread_file((pid_t)pid, (pid_t)pid, "comm", &name) || strcmp(name.data, BORROWER_NAME "\n") == 0;

	vec_free(&name);
	return ours;
}

static bool sees_file(pid_t pid, const char *file)
{
	char path[PATH_MAX + 32];

	snprintf(path, sizeof path, "/proc/%d/root%s", pid, file);
	return same_file(file_id(file), file_id(path));
}

bool process_open(pid_t pid, const char *shim, struct process *process, struct complaint *complaint)
{
	char path[64], program[PATH_MAX] = "";
	const char *why;

	*process = (struct process){.pid = pid, .memory = -1};
	if (!check_status(pid, complaint))
		return false;
	snprintf(path, sizeof path, "/proc/%d/mem", pid);
	process->memory = open(path, O_RDWR | O_CLOEXEC);
	if (process->memory < 0 && errno != EACCES && errno != EPERM)
		return complain(complaint, "it is a kernel thread, or has just exited");
	if (process->memory < 0 || maps_read(pid, &process->maps))
		return complain_of_permission(pid, complaint);
	snprintf(path, sizeof path, "/proc/%d/exe", pid);
	if (readlink(path, program, sizeof program - 1) < 0)
		return complain(complaint, "it is a kernel thread, or has just exited");
	find_addresses(process, program);
	why = elf_refused(path);
	if (why && (!process->dlopen || strstr(why, "Go program")))
		return complain(complaint, "%s", why);
	if (!process->dlopen)
		return complain(complaint, "it has not loaded glibc 2.35 or later");
	if (!process->join && !sees_file(pid, shim))
		return complain(complaint, "it is in another mount namespace or root, where %.300s is not to be seen",
				shim);
	return true;
}

void process_close(struct process *process)
{
	if (process->memory >= 0)
		close(process->memory);
	maps_free(&process->maps);
}
