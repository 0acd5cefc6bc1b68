/*
 * Gets the agent into a static program, which has no loader to preload it. The program is run as ever, with the agent's
 * image in a memory file among its descriptors. Before its first instruction, one write puts a bootstrap at its entry
 * point; see arch/start.h.
 */
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include "arch/start.h"
#include "session/layout.h"

struct planting {
	struct bootstrap_values values;
	struct stat program, image;
};

/*
 * Fills the empty file `image`, which the process has as `its_image`. The program will have the limits of `pid`. Like
 * the rest, returns false with a complaint.
 */
bool plant_prepare(struct planting *planting, pid_t pid, int program, int image, int its_image);

/* For a process that is stopped just after its exec(). */
bool plant_now(const struct planting *planting, pid_t pid);

/* For our own child, with no need of ptrace: the first has it stop itself after exec(), and the second waits for that.
 */
bool stop_after_exec(void);
bool plant_in_child(const struct planting *planting, pid_t pid);

/*
 * For any other process, whose parent must not see it stop. Traces the thread, which has that id in its own pid
 * namespace, until its exec() is done, or is called off.
 */
bool plant_at_exec(const struct planting *planting, struct process_id process, pid_t pid, pid_t its_tid);
void plant_call_off(struct process_id process);

/* Why the process got no bootstrap after such an exec(), or NULL. */
const char *plant_failure(struct process_id process);
