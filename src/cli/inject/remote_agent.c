#include "cli/inject/remote_agent.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/common/describe_runtime.h"
#include "cli/inject/filters.h"
#include "query/complaint.h"
#include "session/channel.h"

#define HEAD_BYTES 1024 /* hold the headers and the notes, with the build id */
#define LOCK_TRIES 30000
#define LOCK_PAUSE_US 1000

bool maps_have_channel(const struct maps *maps, uint64_t token)
{
	VEC_EACH(&maps->mappings, const struct mapping, mapping)
		if (mapping->shared && is_channel_mapping(mapping->path, token))
			return true;
	return false;
}

static bool has_left(const struct remote_agent *agent, uintptr_t base)
{
	uint8_t flag = 0;

	borrowed_read(agent->thread, base + agent->image->control_area + offsetof(struct control, has_left), &flag,
		      sizeof flag);
	return flag;
}

/* Stripping a file changes its ELF header, so that is not compared. */
static bool find_agent_in(struct remote_agent *agent, const struct maps *maps)
{
	const size_t skipped = sizeof(Elf64_Ehdr);
	uint8_t head[HEAD_BYTES];

	VEC_EACH(&maps->mappings, const struct mapping, mapping) {
		bool may_be_ours = !*mapping->path || strstr(mapping->path, "probe");

		if (!may_be_ours || mapping->shared || mapping->offset || !(mapping->protection & PROT_EXEC) ||
		    !borrowed_read(agent->thread, mapping->start, head, sizeof head) ||
		    memcmp(head, ELFMAG, SELFMAG) != 0 || !memmem(head, sizeof head, AGENT_MARK, sizeof AGENT_MARK))
			continue;
		if (memcmp(head + skipped, agent->image->bytes + skipped, sizeof head - skipped) != 0)
			return complain("it has the agent of another build of probe in it");
		if (has_left(agent, mapping->start))
			continue;
		agent->base = mapping->start;
		break;
	}
	return true;
}

static bool read_auxv(struct remote_agent *agent, pid_t pid)
{
	struct vec text = {0};
	bool good = !read_thread_file(pid, agent->tid, "auxv", &text) || complain("it has exited");

	if (good)
		memcpy(agent->control.auxv, text.data, MIN(text.size, sizeof agent->control.auxv));
	vec_free(&text);
	return good;
}

static bool describe_program(struct remote_agent *agent)
{
	const char *why = describe_process(agent->tid, &agent->control.runtime);

	return !why || complain("%s", why);
}

bool remote_agent_open(struct remote_agent *agent, struct borrowed *thread, pid_t pid, const struct agent_image *image,
		       uint64_t token)
{
	struct maps maps = {0};
	bool good;

	*agent = (struct remote_agent){image, thread, borrowed_tid(thread),
				       .control = {.fd = -1, .segment = -1, .token = token}};
	agent->knows_filters = filters_read(pid, agent->tid, &agent->filters);
	good = (!maps_read(agent->tid, &maps) || complain("it has exited")) && find_agent_in(agent, &maps) &&
	       read_auxv(agent, pid) && describe_program(agent);
	agent->has_channel = agent->base && maps_have_channel(&maps, token);
	maps_free(&maps);
	return good;
}

void remote_agent_close(struct remote_agent *agent)
{
	vec_free(&agent->filters);
}

static long map(struct remote_agent *agent, uintptr_t address, size_t size, int protection)
{
	uint64_t args[6] = {address, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1};

	return filtered_syscall(agent->thread, &agent->filters, SYS_mmap, args);
}

/*
 * The text is never writable to the process, which may forbid that. A writable page below it keeps the kernel from
 * merging it with other code, so it starts a mapping.
 */
bool remote_agent_inject(struct remote_agent *agent)
{
	const struct agent_image *image = agent->image;
	size_t page = sysconf(_SC_PAGESIZE);
	long start = map(agent, 0, page + image->size, PROT_READ | PROT_WRITE);
	long base = start < 0 ? start : map(agent, start + page, image->text_size, PROT_READ | PROT_EXEC);
	uint8_t *bytes = base < 0 ? NULL : agent_image_relocate(image, base);

	if (bytes && borrowed_write(agent->thread, base, bytes, image->file_size))
		agent->base = base;
	else if (start >= 0)
		filtered_syscall(agent->thread, &agent->filters, SYS_munmap, (uint64_t[6]){start, page + image->size});
	free(bytes);
	return agent->base || complain("it cannot map the agent: %s", strerror(base < 0 ? (int)-base : EIO));
}

enum borrow_result remote_agent_call(struct remote_agent *agent, enum control_command command)
{
	uintptr_t area = agent->base + agent->image->control_area;
	struct control *control = &agent->control;
	uint64_t result;

	control->command = command;
	control->message[0] = 0;
	control->signal_mask = *borrowed_signal_mask(agent->thread);
	control->filters_size = agent->filters.size;
	if (!borrowed_write(agent->thread, area, control, sizeof *control) ||
	    (agent->filters.size &&
	     !borrowed_write(agent->thread, area + sizeof *control, agent->filters.data, agent->filters.size))) {
		complain("it has exited");
		return BORROW_FAILED;
	}
	if (!borrowed_call(agent->thread, area + CONTROL_AREA_BYTES, agent->base + agent->image->entry, area, 0,
			   &result))
		return BORROW_FAILED;
	borrowed_read(agent->thread, area, control, sizeof *control);
	control->message[sizeof control->message - 1] = 0;
	*borrowed_signal_mask(agent->thread) = control->signal_mask;
	if (!result)
		return BORROW_DONE;
	if ((long)result > 0 || (long)result == -EAGAIN) {
		complain("it was never at a point where that is safe");
		return BORROW_RETRY;
	}
	complain("%s", control->message);
	return BORROW_FAILED;
}

enum borrow_result remote_agent_remove(struct remote_agent *agent)
{
	size_t page = sysconf(_SC_PAGESIZE);
	enum borrow_result result = remote_agent_call(agent, CONTROL_LEAVE);

	if (result == BORROW_DONE)
		filtered_syscall(agent->thread, &agent->filters, SYS_munmap,
				 (uint64_t[6]){agent->base - page, page + agent->image->size});
	return result;
}

bool borrow_for_agent(const struct borrow_request *request)
{
	char path[64];
	bool done;
	int lock, tries = 0;

	snprintf(path, sizeof path, "/proc/%d/mem", request->pid);
	lock = open(path, O_RDONLY | O_CLOEXEC);
	while (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK && ++tries < LOCK_TRIES)
		usleep(LOCK_PAUSE_US);
	done = tries < LOCK_TRIES ? borrow_thread(request) : complain("another probe command is holding it");
	if (lock >= 0) {
		flock(lock, LOCK_UN);
		close(lock);
	}
	return done;
}
