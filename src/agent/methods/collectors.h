/* The sessions in this process, and each subcommand's method. */
#pragma once

#include "agent/collect/collector.h"
#include "agent/engine/process_state.h"

/* One for the session that a program is started under, and the rest for `probe -p`. */
extern struct collector collectors[COLLECTORS_MAX];

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name */
#define EACH_OPEN_COLLECTOR(it)                                                         \
	for (struct collector *it = collectors; it < collectors + COLLECTORS_MAX; it++) \
		if (__atomic_load_n(&it->is_open, __ATOMIC_SEQ_CST))
/* NOLINTEND(bugprone-macro-parentheses) */

/* link_note_unprobed() for every session, within an operation or with the channels held. */
void collectors_note_unprobed(const char *reason);

/* Joins a channel, as link_open() does. Returns NULL, with a negative errno in *error. */
struct collector *collector_open(int fd, int segment, int *error);

/* The open one of a session, or NULL. */
struct collector *collector_of(uint64_t token);
