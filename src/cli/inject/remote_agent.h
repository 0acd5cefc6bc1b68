/* The agent in another process: finds it or puts it there, and calls it, on a borrowed thread. */
#pragma once

#include "base/proc_maps.h"
#include "cli/common/agent_image.h"
#include "cli/ptrace/borrow.h"
#include "session/control.h"

struct borrowed;

struct remote_agent {
	const struct agent_image *image;
	struct borrowed *thread;
	pid_t tid;
	uintptr_t base;	  /* 0 if the process has none */
	bool has_channel; /* of this session */
	struct vec filters;
	bool knows_filters;
	struct control control;
};

/* Looks at the process. It is to be closed even if that fails. */
bool remote_agent_open(struct remote_agent *agent, struct borrowed *thread, pid_t pid, const struct agent_image *image,
		       uint64_t token);
void remote_agent_close(struct remote_agent *agent);

/* Puts one into a process that has none. */
bool remote_agent_inject(struct remote_agent *agent);

/* Has it unmap its memory, and then unmaps its image. */
enum borrow_result remote_agent_remove(struct remote_agent *agent);

/* Runs a command, with and into agent->control. Gives BORROW_RETRY for -EAGAIN and for a positive result. */
enum borrow_result remote_agent_call(struct remote_agent *agent, enum control_command command);

/* Borrows a thread while no other `probe` does, since an agent has one area for requests. */
bool borrow_for_agent(const struct borrow_request *request);

bool maps_have_channel(const struct maps *maps, uint64_t token);
