#include "agent/engine/process_state.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/syscalls.h"

struct process_state *process_state;

/* In a sandbox that hides them, either part is 0. */
struct process_id calling_process(void)
{
	pid_t pid = current_pid();
	struct stat status;

	if (pid > 0 && LOAD(process_state->knows_id) && process_state->id.pid == (uint32_t)pid)
		return process_state->id;
	if (system_call(SYS_newfstatat, AT_FDCWD, (long)"/proc/self/ns/pid", (long)&status, 0, 0, 0))
		status.st_ino = 0;
	return (struct process_id){(uint32_t)status.st_ino, MAX(pid, 0)};
}

const struct process_state *identified_process(void)
{
	if (!LOAD(process_state->knows_id)) {
		process_state->id = calling_process();
		process_state->is_sure_of_id = process_state->id.pid && current_tid() == thread_id();
		STORE(process_state->knows_id, true);
	}
	return process_state;
}
