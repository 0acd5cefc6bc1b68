#include "cli/ptrace/permission.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "query/complaint.h"

bool is_brief_tracer(long pid)
{
	struct vec name = {0};
	bool ours =
		read_thread_file((pid_t)pid, (pid_t)pid, "comm", &name) || strcmp(name.data, BORROWER_NAME "\n") == 0;

	vec_free(&name);
	return ours;
}

bool complain_of_permission(pid_t pid)
{
	struct vec scope = {0};
	struct stat status;
	char path[64];
	int level = file_read("/proc/sys/kernel/yama/ptrace_scope", 64, &scope) ? 0 : *(char *)scope.data - '0';

	vec_free(&scope);
	snprintf(path, sizeof path, "/proc/%d/status", pid);
	if (level == 3 || (level && stat(path, &status) == 0 && status.st_uid == geteuid()))
		return complain("no permission, because Yama's kernel.yama.ptrace_scope is %d; %s", level,
				level == 3 ? "run the program under probe"
					   : "set it to 0, use sudo, or run the program under probe");
	return complain("no permission: it belongs to another user, or does not allow tracing");
}
