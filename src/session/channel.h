/* `probe`'s side of a channel: it makes one, and reads it with every offset checked. */
#pragma once

#include <sys/types.h>

#include "session/layout.h"

/* Stands in a new channel for the id of the thread that will own it. */
#define OWNER_TO_COME 1

struct channel {
	struct channel_header *header;
	uint64_t capacity;
	int fd, segment; /* one of them is -1 */
	uint64_t inode;	 /* as /proc/PID/maps shows it */

	/* Which function each slot is. A segment's entries are filled in before its `used` rises. */
	struct segment {
		uint32_t *functions;
		uint32_t slots, used;
	} segments[SEGMENTS];
};

/*
 * Makes a channel of the memory file at `path`, such as /proc/PID/fd/3. If there is none, or it cannot be used, makes a
 * System V segment for the user of that process.
 */
bool channel_create(struct channel *channel, const char *path, pid_t pid, const struct settings *settings);

/* Maps one that another of our processes has made. */
bool channel_adopt(struct channel *channel, int fd, int segment);

void channel_close(struct channel *channel);

/* Whether any process still has it, or is about to. */
bool channel_is_used(const struct channel *channel);

/* Opens what `path` leads to, only if that is an empty file from session_file(). Otherwise returns -1. */
int open_session_file(const char *path, uint64_t token);

/* How /proc/PID/maps ends for any channel of this session. */
bool is_channel_mapping(const char *path, uint64_t token);

/* Returns 0 if there is no room. */
shared_offset channel_add(struct channel *channel, const void *data, size_t size);

/* Returns NULL for 0, and for bytes that are not all in the channel. */
static inline void *channel_at(const struct channel *channel, shared_offset offset, uint64_t size)
{
	uint64_t start = (uint64_t)offset * SHARED_UNIT;
	bool inside =
		start >= sizeof *channel->header && start <= channel->capacity && size <= channel->capacity - start;

	return inside ? (char *)channel->header + start : NULL;
}
