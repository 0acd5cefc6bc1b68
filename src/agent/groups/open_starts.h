/*
 * The starts that wait for the target of --until: on their thread, or with --match in a table of their process. Starts
 * with the same thread or value nest, so an end takes the newest. None of this takes a lock.
 */
#pragma once

#include "agent/groups/asked_call.h"

/* The value of --match follows the call's last saved value. */
struct start {
	struct held held;
	uint64_t older; /* the next that it hides, as a slot has it */
	uint64_t hash;
	uint32_t match_at;
	uint32_t depth;
	pid_t tid;
	const struct point *point; /* NULL for one that the filter has rejected */
	struct asked_call call;
};

/* In these, `match` is NULL without --match. */

/* Takes over the call's values. With no call, it adds a start that was rejected. Returns false if there is no room. */
bool start_add(const struct point *point, struct asked_call *call, const struct put_value *match);

/* Returns NULL if none waits. The start is the caller's, to release. */
struct start *start_take(const struct point *point, const struct put_value *match);

/* Gives up those of a thread or a goroutine, which stay unfinished. */
void starts_drop(struct open_targets *open);

/* For a session that has ended, once no handler of its is running. */
void starts_forget(const struct collector *collector);
