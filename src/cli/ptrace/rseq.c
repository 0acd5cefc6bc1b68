#include "cli/ptrace/rseq.h"

#include <linux/rseq.h>
#include <sys/ptrace.h>

void abort_rseq_section(const struct address_space *space, struct tracee *tracee)
{
	struct __ptrace_rseq_configuration configuration = {0};
	struct rseq_cs section;
	uint64_t section_at;

	if (ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tracee->tid, sizeof configuration, &configuration) > 0 &&
	    configuration.rseq_abi_pointer &&
	    space_read(space, configuration.rseq_abi_pointer + offsetof(struct rseq, rseq_cs), &section_at,
		       sizeof section_at) &&
	    section_at && space_read(space, section_at, &section, sizeof section) &&
	    tracee_pc(tracee) - section.start_ip < section.post_commit_offset)
		arch_remote_jump(&tracee->registers, section.abort_ip);
}
