/* Answers one program's requests, on a thread that also owns its channel: the kernel tells the program if that dies. */
#pragma once

#include "cli/serve/session.h"

/* Takes over a channel, and lists it in the session. A program that is not held may be freed at any moment. */
struct serving {
	struct channel channel;
	struct process_id starter;
	const char *name;
	bool is_first; /* what is wrong with a target is an error there */
	bool is_held;  /* until program_release() */
};

/* Returns NULL, with the channel closed, if that fails or the session is over. */
struct program *serve(struct serving *serving);

/* Uses the time that the command which we have started takes to come to its first question. */
void serve_ahead(const char *command);
