/* Looking at files, and reading small ones such as those of /proc, without stdio or the heap. */
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include "base/vec.h"

/* Like open() with O_CLOEXEC, which the program may have replaced with a mock. */
int file_open(const char *path, int flags);

/* Like fstat(), for the same reason. Returns 0 or a negative errno. */
int file_status(int fd, struct stat *status);

/* Appends a file of at most `limit` bytes and a NUL. Returns 0 or a negative errno, -EFBIG past the limit. */
int file_read(const char *path, size_t limit, struct vec *text);

/* What tells one file from another. One that cannot be looked at is the same as none. */
struct file_id {
	dev_t device;
	ino_t inode;
	bool known;
};

struct file_id file_id(const char *path);
struct file_id descriptor_id(int fd);
bool same_file(struct file_id one, struct file_id other);

/* Opens the regular file that a descriptor from O_PATH stands for, and closes that descriptor. Else -1. */
int open_located(int located, int flags);

/* The text after "name:" and its blanks in a file like /proc/PID/status, or "". */
const char *status_field(const char *status, const char *name);

/* Lists the threads of a process, 0 for this one, as pid_t. */
int list_threads(pid_t pid, struct vec *tids);

/* Whether this process is known to have no other thread. It calls nothing in libc. */
bool is_only_thread(void);

/* Reads /proc/PID/task/TID/`name`, where a pid of 0 is this process. */
int read_thread_file(pid_t pid, pid_t tid, const char *name, struct vec *text);
