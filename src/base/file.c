#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/syscalls.h"
#include "base/util.h"

#define READ_SIZE 4096

int file_open(const char *path, int flags)
{
	long fd = system_call(SYS_openat, AT_FDCWD, (long)path, flags | O_CLOEXEC, 0, 0, 0);

	if (fd < 0)
		errno = (int)-fd;
	return (int)MAX(fd, -1);
}

int file_status(int fd, struct stat *status)
{
	return (int)system_call(SYS_newfstatat, fd, (long)"", (long)status, AT_EMPTY_PATH, 0, 0);
}

int file_read(const char *path, size_t limit, struct vec *text)
{
	int fd = file_open(path, O_RDONLY), error = 0;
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
		got = system_call(SYS_read, fd, (long)room, READ_SIZE, 0, 0, 0);
		text->size -= READ_SIZE - MAX(got, 0);
		if (got < 0 && got != -EINTR)
			error = (int)got;
		else if (text->size - start > limit)
			error = -EFBIG;
	}
	close(fd);
	return error || vec_grow(text, 1) ? error : -ENOMEM;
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

int open_located(int located, int flags)
{
	struct stat status;
	char path[64];
	int fd = -1;

	if (located < 0)
		return -1;
	snprintf(path, sizeof path, "/proc/self/fd/%d", located);
	errno = ENOEXEC;
	if (fstat(located, &status) == 0 && S_ISREG(status.st_mode))
		fd = open(path, flags | O_CLOEXEC | O_NONBLOCK);
	close(located);
	return fd;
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
	fd = file_open(path, O_RDONLY | O_DIRECTORY);
	if (fd < 0)
		return -errno;
	while ((got = getdents64(fd, (void *)entries, sizeof entries)) > 0) {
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

/* The directory has a link for each thread, besides its own two. */
bool is_only_thread(void)
{
	struct stat tasks = {0};

	return !system_call(SYS_newfstatat, AT_FDCWD, (long)"/proc/self/task", (long)&tasks, 0, 0, 0) &&
	       tasks.st_nlink == 3;
}

int read_thread_file(pid_t pid, pid_t tid, const char *name, struct vec *text)
{
	char path[96];
	int length = task_directory(pid, path, sizeof path);

	snprintf(path + length, sizeof path - length, "/%d/%s", tid, name);
	text->size = 0;
	return file_read(path, 1 << 20, text);
}
