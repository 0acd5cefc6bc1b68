/*
 * Foresees whether the agent can follow exec() of a file, and how, since a loader ignores it, or chokes on it, without
 * asking. It makes only direct system calls and needs little stack, so it may run wherever exec() may.
 */
#pragma once

#include <stdbool.h>

#define SET_ID_REFUSAL "it is set-user-ID or set-group-ID, and the loader keeps the agent out of such programs"
#define DESCRIPTORS_REFUSAL "its limit on open files leaves no descriptor to follow it with"

struct program_kind {
	bool runs;	     /* false if exec() is going to fail */
	bool has_set_id_bit; /* even if that changes no id here */
	bool is_musl;	     /* its loader is */
	bool is_loader;	     /* which is run as a command */
	bool is_static;	     /* and then `fd` is its ELF file, to be closed by the caller */
	int fd;
	const char *refusal; /* why it would run without the agent, or NULL */
};

/* The file is named as for execveat(). A script is judged by its interpreter. */
struct program_kind program_kind(int directory, const char *path, int flags);

/* For a loader that is run as a command with these arguments: why its program would run without the agent, or NULL. */
const char *loaded_program_refused(char *const *arguments);
