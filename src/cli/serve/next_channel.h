/* Gets ready what a process needs to take the session into its next program. */
#pragma once

#include "session/channel.h"
#include "session/messages.h"

/* Writes the agent's file into an empty memory file: one of ours, or one of that process's. */
bool copy_agent(int fd);
bool send_agent(pid_t pid, int theirs);

/* The same for a static program, which also has to be made to start it. */
bool send_agent_to_static(const struct channel_question *question, struct process_id process, pid_t pid);

bool make_next_channel(const struct channel_question *question, pid_t pid, const void *filters,
		       struct channel *channel);
