/* Follows a process into its next program. This may run after vfork(), in a signal handler, or on a small stack. */
#pragma once

struct exec_call {
	int directory;
	const char *path;
	int flags;
	char *const *environment;
	long (*run)(const struct exec_call *call,
		    char *const *environment); /* gives -1 and sets errno, or gives -errno */
	char *const *arguments;
};

/* Makes the call, with the agent and each session handed on if the next program can take them. */
long exec_followed(const struct exec_call *call);
