/*
 * How the agent and its channels get into the next program. exec() is given the program's own environment with two more
 * variables at its end, and the agent takes them away before any other code runs. The loader goes by the last
 * LD_PRELOAD, so the program's own stays as it is. musl's goes by the first, so there the two trade places until then.
 * A static program has no loader: see cli/serve/plant.h.
 */
#pragma once

#include "session/layout.h"

/* A list such as "f3,s17,a4": channels as descriptors or as System V segments, and the descriptor of the agent's copy.
 */
#define HANDOVER_VARIABLE "PROBE_SESSION="
#define PRELOAD_VARIABLE "LD_PRELOAD="
#define WORDS_VARIABLE "PROBE=" /* for the shim alone */
#define HANDOVER_ADDED 2
#define HANDOVER_LIST_SIZE 96

enum handed_item {
	HANDED_FILE = 'f',
	HANDED_SEGMENT = 's',
	HANDED_AGENT = 'a',
	HANDED_OWN_SESSION = 'o', /* the shim is to start a session by PROBE; the number is an enum shim_place */
};

enum shim_place { SHIM_IN_FIRST_PROGRAM, SHIM_IN_FIRST_PROCESS, SHIM_IN_LATER_PROCESS };

/* The dot keeps the loader from taking a later dlopen("/proc/self/fd/N") of the program's for this file. */
#define AGENT_COPY_PATH "/proc/self/./fd/%d"

#define SESSION_FILE_NAME_SIZE 32

void session_file_name(uint64_t token, char name[SESSION_FILE_NAME_SIZE]);

/*
 * An empty memory file that `probe` will accept, or a negative errno. It holds a lock that lasts as long as any
 * descriptor or mapping that comes from this one, so `probe` can tell when the last of its users is gone.
 */
int session_file(uint64_t token, bool survives_exec);

/* The same, to be handed on. A loader needs a descriptor to open libraries with, so this never takes the last from one.
 */
int handover_file(uint64_t token, bool has_loader);

void handover_list_add(char list[HANDOVER_LIST_SIZE], enum handed_item item, int number);

/* The value of the last variable that starts so, or NULL. */
const char *last_variable(char *const environment[], const char *prefix);

/* LD_PRELOAD is split at these. */
static inline bool can_preload(const char *path)
{
	return !path[strcspn(path, ": ")];
}

/* How many bytes the new environment needs, and that environment, made in such room. */
size_t handover_size(char *const environment[], const char *agent);
char **handover_environment(void *room, char *const environment[], const char *agent, const char *list, bool is_musl);

/* Swaps the first LD_PRELOAD with that last one. */
void handover_swap_preloads(char **environment, char **added);

/*
 * The shim alone runs `probe WORD FD AGENT WORDS`, and sends this over that socket. The answer is the id of a segment
 * to use in place of the file, or -1; or none, after an error.
 */
#define SHIM_HELPER_WORD "--serve-shim"

struct shim_start {
	uint64_t token;
	struct process_id process;
	int32_t channel_fd;
	enum shim_place place;
};
