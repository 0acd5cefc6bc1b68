/*
 * A mirror is a module of ours that stands for a file which probed processes have loaded. Each file is analysed once,
 * however many processes load it. One thread at a time may be in this folder.
 */
#pragma once

#include "cli/processes/asker.h"
#include "core/modules/module.h"
#include "formats/profile.h"
#include "session/messages.h"

struct mirror {
	struct module *module;
	uint32_t number;   /* from 1 */
	const char *label; /* for stack frames: its module's name in the first process that had it */
	bool is_linked;
};

/* Finds or makes the mirror of a module; `copy` counts those of one file. Returns NULL if neither its file nor its
 * memory can be read. */
struct mirror *mirror_find(struct asker *asker, const struct module_question *question, const char *path,
			   unsigned copy);

/* Makes and opens the mirror of a file that a process may come to ask about. Returns NULL if that fails. */
struct module *mirror_expect(const char *path);

/* Has debug files opened as that process would, until this is called with NULL. */
void mirrors_open_files_as(struct asker *asker);

/* A clone has its function's name. A file that has changed since it was loaded lends no names. */
void mirror_name_frame(struct stack_frame frame, const char **module, char *name, size_t size);

/* A frame_describer. */
uint32_t mirror_describe_frame(struct stack_frame frame, struct profile *profile);
