/*
 * The process that asks a question, and its files. All that it says is untrusted, and `probe` may be privileged. So a
 * file is opened because the kernel shows it mapped there, or else within the process's own root and with its own ids.
 */
#pragma once

#include "base/proc_maps.h"
#include "session/channel.h"
#include "session/messages.h"

struct asker {
	struct process_id id;
	const struct channel *channel;
	uint64_t token;

	/* If `proof` is set, the process counts as the asker only if the struct question_proof there shows `question`.
	 */
	uint64_t proof;
	struct message question;

	/* Looked up at first need. */
	bool looked;
	pid_t pid; /* 0 unless its maps show that it has this channel */
	struct maps maps;
	struct file_rights *rights;
};

/* Returns its pid, or 0 if we may not look at it. */
pid_t asker_pid(struct asker *asker);

/* These open a file for reading, or return -1: the one that it has mapped at an address, and a path as it sees that. */
int asker_open_mapped(struct asker *asker, uintptr_t address, bool is_main);
int asker_open(struct asker *asker, const char *path);

/* Its root and its ids, kept for good, to open paths as it would once it has ended. Returns NULL if they are unknown.
 */
const struct file_rights *asker_keep_rights(struct asker *asker);
int open_with_rights(const struct file_rights *rights, const char *path);

void asker_free(struct asker *asker);
