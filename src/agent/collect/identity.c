#include "agent/collect/identity.h"

#include <sys/prctl.h>

#include "base/syscalls.h"

#define ID_CHECKS 256 /* more hits than a parent makes on its way to the system call */

static uint32_t names_version = 1;

struct caller_ids asked_ids(struct writer *writer)
{
	pid_t tid = current_tid();

	if (tid > 0 && tid != cached_tid())
		return (struct caller_ids){(pid_t)calling_process().pid, tid};
	writer->id_checks -= writer->id_checks > 0;
	return (struct caller_ids){(pid_t)writer->lane->owner.pid, cached_tid()};
}

/* The process's id is settled here, so that the child cannot give it its own. */
void before_sharing_thread(struct probe_hit *hit, void *unused)
{
	(void)hit;
	(void)unused;
	identified_process();
	for (size_t i = 0; i < COLLECTORS_MAX; i++)
		own_writers()[i].id_checks = ID_CHECKS;
}

const char *thread_name(struct writer *writer)
{
	uint64_t version = (uint64_t)LOAD(names_version) << 32 | (uint32_t)cached_tid();

	if (writer->name_version != version && system_call(SYS_prctl, PR_GET_NAME, (long)writer->name, 0, 0, 0, 0))
		return NULL;
	writer->name_version = version;
	return writer->name;
}

void thread_names_changed(void)
{
	ADD(names_version, 1);
	for (struct thread *block = thread_state()->self; block; block = block->inner)
		writers_note_rename(block);
}
