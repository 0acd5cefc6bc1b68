/* Answers the agent's questions about code. An answer is worked out once, and serves every process with the same
 * modules. */
#pragma once

#include "cli/processes/asker.h"
#include "session/catalog.h"
#include "session/messages.h"

/* What is remembered of one channel's program. */
struct program_state {
	struct channel *channel;
	struct hash_map mirrors; /* by module */
	struct hash_map slots;	 /* in the newest segment: by function plus 1, the slot plus 1 */
	uint32_t segment_count;
	const uint8_t *bound; /* of struct findings, once the program has started */
	uint64_t start_hash;
	uint64_t proof;	     /* from the first question, which comes before any other process has the channel */
	const char *fatal;   /* what was wrong with a target at its start */
	bool has_read;	     /* an answer has had a question that reads memory */
	bool has_lazy_pages; /* it had by then */
	bool is_first;	     /* a fault in a target ends the session */
};

struct inquiry {
	struct catalog *catalog;
	struct program_state *program;
	struct asker *asker;
	struct message message;
};

/* Each appends its answer, or complains. */
bool answer_sites(struct inquiry *inquiry, struct vec *answer);
bool answer_outcomes(struct inquiry *inquiry, struct vec *answer);
bool answer_branch_targets(struct inquiry *inquiry, struct vec *answer);
bool answer_is_branch_target(struct inquiry *inquiry, struct vec *answer);
bool answer_runs_blocked(struct inquiry *inquiry, struct vec *answer);
bool answer_name(struct inquiry *inquiry, struct vec *answer);
bool answer_generated(struct inquiry *inquiry, struct vec *answer);
bool answer_maps(struct inquiry *inquiry, struct vec *answer);

/*
 * Reads ahead for a program that we have just started with our own rights, and that most likely has our own libc.
 * It leaves the rest undone once `is_asked` is set.
 */
void answers_prepare(const struct options *options, const char *program_path, const bool *is_asked);

void program_state_free(struct program_state *program);
