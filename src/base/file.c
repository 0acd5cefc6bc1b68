#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

#define READ_SIZE 4096

int file_read(const char *path, size_t limit, struct vec *text)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC), error = 0;
	size_t start = text->size;
	ssize_t got = 1;

	if (fd < 0)
		return -errno;
	while (got && !error) {
		char *room = vec_grow(text, READ_SIZE);

		if (!room) {
			error = -ENOMEM;
			break;
		}
		got = read(fd, room, READ_SIZE);
		text->size -= READ_SIZE - MAX(got, 0);
		if (got < 0 && errno != EINTR)
			error = -errno;
		else if (text->size - start > limit)
			error = -EFBIG;
	}
	close(fd);
	return error || vec_grow(text, 1) ? error : -ENOMEM;
}

/* A handler that ran meanwhile could hand our mask on, so all wait but for the signals of faults. */
static void block_signals(sigset_t *before)
{
	static const int faults[] = {SIGTRAP, SIGSYS, SIGSEGV, SIGBUS};
	sigset_t most;

	sigfillset(&most);
	for (size_t i = 0; i < COUNT_OF(faults); i++)
		sigdelset(&most, faults[i]);
	pthread_sigmask(SIG_BLOCK, &most, before);
}

/* A signal that was pending before is the program's own. */
ssize_t write_quietly(int fd, const void *bytes, size_t size)
{
	static const int signals[] = {SIGPIPE, SIGXFSZ};
	sigset_t ours, mask, pending;
	struct stat status;
	ssize_t written;
	int error;

	/* The wait for a slow reader comes first, so that Ctrl-C still works. */
	if (fstat(fd, &status) == 0 && !S_ISREG(status.st_mode)) {
		if (poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1) < 0 && errno == EINTR)
			return -1;
		size = MIN(size, PIPE_BUF);
	}
	block_signals(&mask);
	sigpending(&pending);
	written = write(fd, bytes, size);
	error = errno;
	sigemptyset(&ours);
	for (size_t i = 0; i < COUNT_OF(signals); i++)
		if (!sigismember(&pending, signals[i]))
			sigaddset(&ours, signals[i]);
	if (written != (ssize_t)size)
		sigtimedwait(&ours, NULL, &(struct timespec){0});
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	errno = error;
	return written;
}

struct file_id file_id(const char *path)
{
	struct stat status;

	return stat(path, &status) ? (struct file_id){0} : (struct file_id){status.st_dev, status.st_ino, true};
}

struct file_id descriptor_id(int fd)
{
	struct stat status;

	return fstat(fd, &status) ? (struct file_id){0} : (struct file_id){status.st_dev, status.st_ino, true};
}

bool same_file(struct file_id one, struct file_id other)
{
	return one.known && other.known && one.device == other.device && one.inode == other.inode;
}

const char *status_field(const char *status, const char *name)
{
	size_t length = strlen(name);

	for (const char *line = status; line; line = strchr(line, '\n')) {
		line += *line == '\n';
		if (strncmp(line, name, length) == 0 && line[length] == ':')
			return line + length + 1 + strspn(line + length + 1, " \t");
	}
	return "";
}

static int task_directory(pid_t pid, char *path, size_t size)
{
	return pid ? snprintf(path, size, "/proc/%d/task", pid) : snprintf(path, size, "/proc/self/task");
}

int list_threads(pid_t pid, struct vec *tids)
{
	_Alignas(struct dirent64) char entries[1024];
	char path[64];
	ssize_t got;
	int fd, error = 0;

	task_directory(pid, path, sizeof path);
	fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	while ((got = getdents64(fd, entries, sizeof entries)) > 0) {
		for (const char *at = entries; at < entries + got; at += ((const struct dirent64 *)at)->d_reclen) {
			pid_t tid = (pid_t)strtol(at + offsetof(struct dirent64, d_name), NULL, 10);

			if (tid && !vec_append(tids, &tid, sizeof tid))
				error = -ENOMEM;
		}
	}
	if (got < 0)
		error = -errno;
	close(fd);
	return error;
}

int read_thread_file(pid_t pid, pid_t tid, const char *name, struct vec *text)
{
	char path[96];
	int length = task_directory(pid, path, sizeof path);

	snprintf(path + length, sizeof path - length, "/%d/%s", tid, name);
	text->size = 0;
	return file_read(path, 1 << 20, text);
}
