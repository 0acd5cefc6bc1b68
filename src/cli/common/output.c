#include "cli/common/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "query/complaint.h"

static int descriptor(void *context)
{
	struct output *output = context;
	struct stat status;

	if (output->holds_old && fstat(output->fd, &status) == 0 && S_ISREG(status.st_mode) && ftruncate(output->fd, 0))
		return -1;
	output->holds_old = false;
	free(output->made);
	output->made = NULL;
	return output->fd;
}

static bool is_appending_to(int fd, const char *path)
{
	return same_file(file_id(path), descriptor_id(fd)) && (fcntl(fd, F_GETFL) & O_APPEND);
}

/* Opening one of these again would start at the beginning of a file that the shell is appending to. */
int output_stream(const struct options *options, const char *path)
{
	static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
	char *end;

	if (!path)
		return options->subcommand->prints_to_stdout ? STDOUT_FILENO : STDERR_FILENO;
	if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0 || is_appending_to(STDOUT_FILENO, path))
		return STDOUT_FILENO;
	if (strcmp(path, "/dev/stderr") == 0 || is_appending_to(STDERR_FILENO, path))
		return STDERR_FILENO;
	for (size_t i = 0; i < COUNT_OF(folders); i++) {
		long fd = starts_with(path, folders[i]) ? strtol(path + strlen(folders[i]), &end, 10) : 0;

		if (fd > 0 && fd < INT_MAX && !*end && fcntl((int)fd, F_GETFD) == 0)
			return (int)fd;
	}
	return -1;
}

bool output_open(struct output *output, const struct options *options, const char *path, struct out *out)
{
	const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;

	*output = (struct output){.fd = output_stream(options, path)};
	out->descriptor = descriptor;
	out->context = output;
	if (output->fd >= 0)
		return true;
	output->fd = open(path, flags | O_EXCL, 0600);
	if (output->fd >= 0) {
		output->made = strdup(path);
		return true;
	}
	output->holds_old = true;
	output->fd = open(path, flags, 0600);
	if (output->fd >= 0)
		return true;
	out->error = errno;
	return complain("cannot write %s: %s", path, strerror(errno));
}

/* It lies beside the file, with that one's owner and mode, and with a name that no collector reads. */
static int open_draft(struct output *output)
{
	struct stat status;
	int fd;

	if (asprintf(&output->draft, "%s.XXXXXX", output->replaced) < 0) {
		output->draft = NULL;
		return -1;
	}
	fd = mkostemp(output->draft, O_CLOEXEC);
	if (fd < 0) {
		free(output->draft);
		output->draft = NULL;
	} else if (stat(output->replaced, &status) == 0) {
		bool has_group = fchown(fd, status.st_uid, status.st_gid) == 0 || fchown(fd, -1, status.st_gid) == 0;

		fchmod(fd, status.st_mode & (has_group ? ACCESSPERMS : S_IRWXU | S_IRWXO));
	}
	return fd;
}

static void drop_draft(struct output *output)
{
	if (output->draft)
		unlink(output->draft);
	free(output->draft);
	output->draft = NULL;
}

bool output_replace_each_time(struct output *output, const char *path)
{
	struct stat status;
	int fd;

	if (fstat(output->fd, &status) || !S_ISREG(status.st_mode))
		return true;
	output->replaced = realpath(path, NULL);
	fd = output->replaced ? open_draft(output) : -1;
	if (fd < 0)
		return complain("cannot make a file beside %s, to replace it with: %s", path, strerror(errno));
	close(fd);
	drop_draft(output);
	return true;
}

void output_start_draft(struct output *output, struct out *out)
{
	if (!output->replaced)
		return;
	if (output->fd >= 0)
		close(output->fd);
	output->holds_old = false;
	output->fd = open_draft(output);
	out->error = output->fd < 0 ? errno : 0;
}

void output_publish_draft(struct output *output, struct out *out)
{
	if (output->draft && !out->error && rename(output->draft, output->replaced))
		out->error = errno;
	drop_draft(output);
}

void output_begin(struct output *output)
{
	descriptor(output);
}

void output_close(struct output *output)
{
	if (output->made)
		unlink(output->made);
	if (output->fd > STDERR_FILENO)
		close(output->fd);
	free(output->made);
	free(output->replaced);
	*output = (struct output){.fd = -1};
}

static int error_descriptor(void *unused)
{
	(void)unused;
	return STDERR_FILENO;
}

struct out standard_error(void)
{
	return (struct out){.descriptor = error_descriptor};
}

void output_append(struct output *output)
{
	if (output->holds_old)
		lseek(output->fd, 0, SEEK_END);
	output->holds_old = false;
}
