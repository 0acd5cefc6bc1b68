/* The command's -o FILE. What the file held stays until there is something to report, so a mistake costs nothing. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"

static int output_fd;
static const char *made; /* the file, if it is new and still unused */
static bool holds_old;

static int output_descriptor(void)
{
	struct stat status;

	if (holds_old && fstat(output_fd, &status) == 0 && S_ISREG(status.st_mode) && ftruncate(output_fd, 0))
		return -1;
	holds_old = false;
	made = NULL;
	return output_fd;
}

static int open_file(const char *path)
{
	int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, fd = open(path, flags | O_EXCL, 0666);

	holds_old = fd < 0;
	made = holds_old ? NULL : path;
	return holds_old ? open(path, flags, 0666) : fd;
}

bool open_output(const struct options *options, int otherwise, struct out *out)
{
	out->descriptor = output_descriptor;
	if (!options->output || strcmp(options->output, "-") == 0)
		output_fd = options->output ? STDOUT_FILENO : otherwise;
	else
		output_fd = open_file(options->output);
	if (output_fd < 0)
		die("cannot write %s: %s", options->output, strerror(errno));
	return output_fd >= 0;
}

void begin_output(void)
{
	output_descriptor();
}

void drop_unused_output(void)
{
	if (made)
		unlink(made);
}
