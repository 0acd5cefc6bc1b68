/* One session's probes in this process. The shim is built on probe.h alone. */
#pragma once

#include "report/events.h"
#include "report/reporter.h"

/* One for the environment's session, and the rest for `probe -p`. */
#define COLLECTORS_MAX 5

/* What a handler gets as its data: one probed function. */
struct point {
	struct collector *collector;
	uint32_t function;
	uint32_t generation; /* the collector's */
	uint16_t spec;
	uint8_t slot; /* likewise */
	bool taken, entry_only;
	uint8_t event_bits;
	uint32_t event; /* how its recorded entries start */
};

struct collector {
	struct session session;
	struct options options;
	struct vec word_text, words;
	struct vec watches;   /* one for each target */
	struct point *points; /* by function */
	void *handlers;	      /* what `load` opened */
	uint32_t generation;  /* differs from session to session, and is 0 while there is none */
	bool busy;

	/* With no `probe` to empty the rings, the threads that fill them call this. */
	void (*drain)(void);
};

extern struct collector collectors[COLLECTORS_MAX];

/* Reads the options that the session was offered with. */
bool collector_read_options(struct collector *collector, struct complaint *complaint);

/* Attaches the probes. What is wrong with a target is fatal only in the first process, and only if it cannot pass. */
bool collector_start(struct collector *collector, bool first, struct complaint *complaint);

/* Detaches them. Returns false if a handler may still be running, and then frees nothing. */
bool collector_stop(struct collector *collector);

/* Tells `probe` how the first process's start went. */
void collector_announce(struct collector *collector, enum session_state state, const struct complaint *complaint);

/* The light handlers are in fast.c. The general ones in calls.c serve every mode, with or without a filter. */
uint64_t *count_array(void *collector);
probe_handler latency_entry, latency_return, record_entry, record_return;
void record_prepare(struct point *point);
probe_handler call_entry, call_return;
extern const size_t call_data_size;

/* In inject.c. */
void inject(struct probe_hit *hit, const struct point *point);

/* In stacks.c. */
void stacks_start(void);
void stacks_add(const struct probe_hit *hit, const struct point *point);
frame_namer stacks_name_frame; /* from within this process */

/* In remote.c: what a child of fork() does about the sessions of `probe -p`. */
void remote_after_fork(void);
