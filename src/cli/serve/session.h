/*
 * The one session of this `probe`. The main thread reads results, each channel has a thread that answers its program,
 * and one more thread shows that we are alive. Locks are taken in this order: results, then analysis or programs.
 */
#pragma once

#include <pthread.h>

#include "cli/analysis/answers.h"
#include "query/complaint.h"

/* One channel, and what we know of the program behind it. */
struct program {
	struct program *next;
	struct channel channel;
	struct program_state analysis;
	struct process_id starter; /* the process that was about to run it, if any */
	char name[256];
	uint64_t made_at;
	bool is_cancelled; /* that exec() failed */
	bool is_listed;
	uint32_t holders; /* the list and the thread; the last to let go frees it */

	/* Under the results lock. */
	struct vec lanes;     /* of struct lane_reader */
	struct hash_map seen; /* the offsets of its lanes and notes */
};

enum start { START_AWAITED, START_DONE, START_FAILED };

struct session {
	const struct options *options;
	struct settings settings;
	struct catalog catalog;
	const char *agent, *library;	 /* their paths */
	const char *words;		 /* PROBE's value, under the shim alone */
	struct process_id first_process; /* and then the one whose report has no suffix */
	pthread_mutex_t results_lock, analysis_lock, programs_lock;
	struct program *programs; /* any thread adds to the front, and only the holder of the results lock removes */
	bool takes_no_more;	  /* programs */
	bool is_closed;
	uint32_t doorbell; /* a futex that wakes the main thread */
	enum start start;  /* of the first program */
	char failure[COMPLAINT_SIZE];
};

extern struct session session;

/* A token of 0 has one made up. */
bool session_start(const struct options *options, uint64_t token);

/* Makes a channel as channel_create() does, with the session's settings in it. It takes no lock. */
bool session_make_channel(struct channel *channel, const char *path, pid_t pid, bool is_first);

/* Tells every program that the session is over. What they have written can still be read. */
void session_close(void);

/* Fit for a signal handler. */
void session_wake(void);

void program_release(struct program *program);

void futex_wake(uint32_t *word);

/* Returns when the word is not 0, or after that time. */
void futex_wait_for_ring(uint32_t *word, uint64_t ns);
