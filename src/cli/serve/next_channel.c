#include "cli/serve/next_channel.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/serve/plant.h"
#include "cli/serve/session.h"

bool copy_agent(int fd)
{
	int agent = open(session.agent, O_RDONLY | O_CLOEXEC);
	ssize_t copied = -1;

	while (agent >= 0 && (copied = sendfile(fd, agent, NULL, INT_MAX)) > 0)
		;
	if (copied)
		complain("cannot copy %s: %s", session.agent, strerror(errno));
	if (agent >= 0)
		close(agent);
	return !copied;
}

/* The file is checked to be an empty one of this session's, so the pid need not be trusted. */
static const char *descriptor_path(pid_t pid, int fd, char path[64])
{
	snprintf(path, 64, "/proc/%d/fd/%d", pid, fd);
	return pid > 0 && fd >= 0 ? path : NULL;
}

bool send_agent(pid_t pid, int theirs)
{
	char path[64];
	int fd = descriptor_path(pid, theirs, path) ? open_session_file(path, session.settings.token) : -1;
	bool sent =
		fd >= 0 ? copy_agent(fd) : complain("it cannot read the agent's file, and we may not hand it a copy");

	if (fd >= 0)
		close(fd);
	return sent;
}

bool send_agent_to_static(const struct channel_question *question, struct process_id process, pid_t pid)
{
	char path[64];
	int image =
		descriptor_path(pid, question->agent_fd, path) ? open_session_file(path, session.settings.token) : -1;
	int program = image >= 0 && descriptor_path(pid, question->program_fd, path)
			      ? open_located(open(path, O_PATH | O_CLOEXEC), O_RDONLY)
			      : -1;
	struct planting planting;
	bool sent = program >= 0 ? plant_prepare(&planting, pid, program, image, question->agent_fd) &&
					   plant_at_exec(&planting, process, pid, question->tid)
				 : complain("it is static, and we may not hand it the agent");

	if (image >= 0)
		close(image);
	if (program >= 0)
		close(program);
	return sent;
}

static bool shares_segments(pid_t pid)
{
	char path[64];

	snprintf(path, sizeof path, "/proc/%d/ns/ipc", pid);
	return !file_id(path).known || same_file(file_id(path), file_id("/proc/self/ns/ipc"));
}

bool make_next_channel(const struct channel_question *question, pid_t pid, const void *filters, struct channel *channel)
{
	char path[64];

	if (!session_make_channel(channel, descriptor_path(pid, question->channel_fd, path), pid, false))
		return false;
	if (channel->segment >= 0 && !shares_segments(pid)) {
		channel_close(channel);
		return complain("we may not open its files, and it has its own IPC namespace");
	}
	if (question->filters_size) {
		channel->header->filters = channel_add(channel, filters, question->filters_size);
		channel->header->filters_size = question->filters_size;
	}
	return true;
}
