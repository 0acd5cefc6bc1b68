#include "preload/output.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* PID:DIRECTORY of the first process, so that the others can tell that they are not, and where its files go. */
#define FIRST_VARIABLE "PROBE_FIRST"

bool output_begun;

static char base_path[PATH_MAX], path[PATH_MAX + 16];
static pid_t first_pid;
static int open_flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY;

/* All processes write to the same, where a name with a suffix would make a stray file. */
static bool is_device;

static struct kept kept_error = {-1, -1}, kept_output = {-1, -1};

int high_descriptors(void)
{
	struct rlimit limit = {1024, 1024};

	getrlimit(RLIMIT_NOFILE, &limit);
	return (int)MIN(limit.rlim_cur, 1024) * 15 / 16;
}

static struct kept keep(int fd)
{
	return (struct kept){fcntl(fd, F_DUPFD_CLOEXEC, high_descriptors()), fd, descriptor_id(fd)};
}

static bool still_is(const struct kept *kept, int fd)
{
	return same_file(descriptor_id(fd), kept->id);
}

void kept_close(struct kept *kept)
{
	if (kept->fd >= 0 && still_is(kept, kept->fd))
		close(kept->fd);
	kept->fd = -1;
}

static int find(const struct kept *kept)
{
	if (still_is(kept, kept->fd))
		return kept->fd;
	return still_is(kept, kept->original) ? kept->original : -1;
}

int error_descriptor(void)
{
	return find(&kept_error);
}

int output_descriptor(void)
{
	int fd;

	if (!*base_path)
		return find(&kept_output);
	if (still_is(&kept_output, kept_output.fd))
		return kept_output.fd;
	snprintf(path, sizeof path, getpid() == first_pid || is_device ? "%s" : "%s.%d", base_path, getpid());
	fd = open(path, open_flags | (output_begun ? 0 : O_TRUNC), 0666);
	if (fd < 0)
		return -1;
	output_begun = true;
	kept_output = keep(fd);
	close(fd);
	return kept_output.fd;
}

static bool names_stream(const char *file, const char *by_name, const char *by_number)
{
	return strcmp(file, by_name) == 0 || strcmp(file, by_number) == 0;
}

/* The standard output of a program that the first one starts may be that program's data. */
static void choose_output(const struct options *options, const char *directory)
{
	const char *file = options->output;
	struct stat status;

	if (!file || names_stream(file, "/dev/stderr", "/dev/fd/2")) {
		kept_output = !file && options->mode == LIST ? keep(STDOUT_FILENO) : kept_error;
	} else if (strcmp(file, "-") == 0 || names_stream(file, "/dev/stdout", "/dev/fd/1")) {
		kept_output = getpid() == first_pid ? keep(STDOUT_FILENO) : kept_error;
	} else {
		snprintf(base_path, sizeof base_path, "%.2000s%s%.2000s", *file == '/' ? "" : directory,
			 *file == '/' ? "" : "/", file);
		is_device = stat(base_path, &status) == 0 && S_ISCHR(status.st_mode);
	}
}

bool output_start(const struct options *options)
{
	const char *known = getenv(FIRST_VARIABLE);
	char value[PATH_MAX + 16];
	int length = snprintf(value, sizeof value, "%d:", getpid());
	bool is_new = !known || !strchr(known, ':');

	if (is_new) {
		if (!getcwd(value + length, PATH_MAX))
			snprintf(value + length, PATH_MAX, ".");
		setenv(FIRST_VARIABLE, value, 1);
		known = value;
	}
	first_pid = (pid_t)strtol(known, NULL, 10);
	kept_error = keep(STDERR_FILENO);
	choose_output(options, strchr(known, ':') + 1);
	output_begun = !is_new && getpid() == first_pid && options->mode == TRACE;
	/* A pipe's reader may have gone at the exec(). */
	open_flags |= is_new ? 0 : O_NONBLOCK;
	return is_new;
}

void output_after_fork(void)
{
	if (!*base_path)
		return;
	kept_close(&kept_output);
	output_begun = false;
}
