#include "cli/inject/descendants.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash_map.h"
#include "cli/ptrace/thread_status.h"
#include "session/process_id.h"

struct kinship {
	pid_t pid, parent;
};

static void list_kinships(struct vec *kinships)
{
	struct vec pids = {0}, status = {0};

	list_processes(&pids);
	VEC_EACH(&pids, const pid_t, pid) {
		status.size = 0;
		if (*pid == getpid() || read_thread_file(*pid, *pid, "status", &status) ||
		    (*status_field(status.data, "State") == 'Z' && !live_thread(*pid)))
			continue;
		vec_append(kinships,
			   &(struct kinship){*pid, (pid_t)strtol(status_field(status.data, "PPid"), NULL, 10)},
			   sizeof(struct kinship));
	}
	vec_free(&pids);
	vec_free(&status);
}

static void mark(struct hash_map *family, pid_t pid)
{
	uint64_t *member = hash_map_put(family, pid);

	if (member)
		*member = true;
}

void list_descendants(const struct vec *roots, struct vec *descendants)
{
	struct vec kinships = {0};
	struct hash_map family = {0};
	size_t known;

	list_kinships(&kinships);
	VEC_EACH(roots, const pid_t, root)
		mark(&family, *root);
	do {
		known = family.count;
		VEC_EACH(&kinships, const struct kinship, kinship) {
			if (!kinship->parent || !hash_map_get(&family, kinship->parent) ||
			    hash_map_get(&family, kinship->pid))
				continue;
			mark(&family, kinship->pid);
			vec_append(descendants, &kinship->pid, sizeof kinship->pid);
		}
	} while (family.count > known);
	hash_map_free(&family);
	vec_free(&kinships);
}
