#include "session/process_id.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"

static uint32_t namespace_of(pid_t pid)
{
	struct stat status;
	char path[64];

	snprintf(path, sizeof path, "/proc/%d/ns/pid", pid);
	return stat(path, &status) ? 0 : (uint32_t)status.st_ino;
}

/* The last of a process's numbers is the one that it knows itself by. */
static uint32_t innermost_pid(pid_t pid)
{
	struct vec status = {0};
	char *at = read_thread_file(pid, pid, "status", &status) ? "" : (char *)status_field(status.data, "NSpid");
	long innermost = pid;

	while (*at >= '0' && *at <= '9') {
		innermost = strtol(at, &at, 10);
		at += strspn(at, " \t");
	}
	vec_free(&status);
	return (uint32_t)innermost;
}

bool process_could_be(pid_t pid, struct process_id id)
{
	uint32_t namespace = namespace_of(pid);

	return (!namespace || !id.namespace || namespace == id.namespace) && innermost_pid(pid) == id.pid;
}

bool list_processes(struct vec *pids)
{
	DIR *directory = opendir("/proc");
	bool enough = directory;

	for (const struct dirent *entry; enough && (entry = readdir(directory));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		enough = !pid || vec_append(pids, &pid, sizeof pid);
	}
	if (directory)
		closedir(directory);
	return enough;
}

/* A process whose namespace we may not look at could be the one. */
static pid_t search(struct process_id id)
{
	struct vec pids = {0};
	pid_t found = list_processes(&pids) ? 0 : -1;

	for (size_t i = VEC_COUNT(&pids, pid_t); i-- && found <= 0;) {
		pid_t pid = *VEC_AT(&pids, pid_t, i);

		if (process_could_be(pid, id))
			found = id.namespace && namespace_of(pid) ? pid : -1;
	}
	vec_free(&pids);
	return found;
}

pid_t process_locate(struct process_id id)
{
	static uint32_t ours;

	if (!LOAD(ours))
		STORE(ours, namespace_of(getpid()));
	if (!id.pid)
		return -1;
	return id.namespace && id.namespace == LOAD(ours) ? (pid_t)id.pid : search(id);
}

/* One that is not reaped yet has ended too. */
bool process_has_ended(struct process_id id)
{
	pid_t pid = process_locate(id);
	struct pollfd handle = {pid > 0 ? (int)syscall(SYS_pidfd_open, pid, 0) : -1, POLLIN, 0};
	bool ended;

	if (handle.fd < 0)
		return !pid || (pid > 0 && kill(pid, 0) && errno == ESRCH);
	ended = poll(&handle, 1, 0) > 0;
	close(handle.fd);
	return ended;
}

/* Its first user id is the real one, and the second the effective. */
uid_t process_user(pid_t pid)
{
	struct vec status = {0};
	char *at = pid > 0 && !read_thread_file(pid, pid, "status", &status) ? (char *)status_field(status.data, "Uid")
									     : NULL;
	uid_t user = geteuid();

	for (int i = 0; at && i < 2; i++)
		user = strtoul(at, &at, 10);
	vec_free(&status);
	return user;
}
