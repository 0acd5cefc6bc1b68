/* The agent's side of a channel. All of it may be used at a hit. */
#pragma once

#include "core/hit/hazards.h"
#include "session/layout.h"

struct link {
	struct channel_header *header;
	uint64_t mapped, capacity;
	struct settings settings;
};

/* Maps the start of a memory file, or else of a System V segment. Returns 0 or a negative errno. */
int link_open(struct link *link, int fd, int segment);

/* Unmaps it, but for a span in which a preempted thread may yet add to a count. That is left blank. */
void link_close(struct link *link, uintptr_t keep_low, uintptr_t keep_high);

/* Maps all that is used so far, and so much more. */
bool link_cover(struct link *link, uint64_t ahead);

/* Zeroed room on cache lines of its own, or 0. */
shared_offset link_take(struct link *link, size_t size);

static inline void *link_at(const struct link *link, shared_offset offset)
{
	return (char *)link->header + (uint64_t)offset * SHARED_UNIT;
}

/* Whether the session goes on. */
bool link_is_alive(const struct link *link);

void link_wake_reader(struct link *link);

/* Goes with one wait for `probe`. */
struct patience {
	uint32_t pulse;
	uint64_t waited_ns;
};

/* Waits a moment, or until a word changes. Returns false if `probe` is gone, or has shown no sign of life for seconds.
 */
bool link_wait(struct link *link, struct patience *patience, uint32_t *word, uint32_t value);

/*
 * Says in the report that this process is missing from here on, or the program that it is about to run. It is fit for a
 * light handler.
 */
void link_note_unprobed(struct link *link, const char *program, const char *reason);
void link_note_hazard(struct link *link, enum hazard hazard);

/* Has the report mark the function as hook_note_doubt() asks. It is fit for a light handler. */
void link_note_doubt(struct link *link, uint32_t function, unsigned doubt);

/* Keeps every channel mapped, for a thread that is in no handler. */
void channels_hold(void);
void channels_release(void);
