/* Our own probes on functions of libc and the loader. They never take a trap, and no switch turns them off. */
#pragma once

#include "core/hit/hook.h"

/* Either a replacement, or a full handler to run first, whose data is this struct. */
struct stand_in {
	const char *target;
	struct replacement replacement;
	probe_handler *on_entry;
};

/* For a time, replaces a function of libc with the file's our_NAME(), and keeps the original in its libc.NAME. */
#define REPLACED(name) REPLACED_AS("libc.so.6:" #name, name)
#define REPLACED_IF_PRESENT(name) REPLACED_AS("?libc.so.6:" #name, name)
#define REPLACED_AS(target, name)                                                   \
	{                                                                           \
		target,                                                             \
		{                                                                   \
			(void *)our_##name, (void **)&libc.name, .is_passing = true \
		}                                                                   \
	}

/* Makes one probe of functions that are all of the same kind, unless *probe is set. The table must last. A target
 * that starts with '?' may be absent. */
int stand_ins_attach(const struct stand_in *functions, size_t count, struct probe **probe);

/* Removes it, unless *probe is NULL, and makes it so. */
int stand_ins_detach(struct probe **probe);
