/*
 * Numbers the calls of each function across all of a session's programs, for inject. The counting is lent to the
 * program that asked last, so one that has a function to itself asks once.
 */
#pragma once

#include "session/channel.h"
#include "session/messages.h"

/* Answers REQUEST_CALL_NUMBER. `process` is NULL unless each process counts for itself. */
bool answer_call_number(const struct channel *channel, const struct process_id *process, struct message *message,
			struct vec *answer);

/* Takes back what is lent to a channel that is about to be closed. */
void call_numbers_recall(const struct channel *channel);
