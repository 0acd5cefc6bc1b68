/*
 * The memory in which the shim's collectors leave their results. Under `probe` it is shared with every probed process,
 * so results outlive a crash; the shim on its own keeps it private. It is sparse: only what is used costs memory.
 *
 * Writers take no lock, since any of them may die at any moment. Readers trust nothing in it: they go by their own copy
 * of its size, and check every offset and count. Both sides are always of the same build, which `magic` makes sure of.
 */
#pragma once

#include <probe.h>

#include "report/options.h"

#define SHIM_NAME "libprobe-preload.so"
#define SESSION_VARIABLE "PROBE_SESSION"
#define SESSION_FILE_NAME "probe-session"
#define SESSION_MAGIC (UINT64_C(0x70726f6201000000) + sizeof(struct shared))

#define FUNCTIONS_MAX 262144
#define LANES_MAX 1024
#define NAMES_BYTES (32 << 20)
#define BUCKETS 65536
#define DATA_ALIGN 128

/*
 * A lane belongs to one thread at a time. By the mode, its body holds a count for each function, the offset in the
 * data of a histogram for each, or a ring of events. Its last part is the thread's scratch space.
 */
#define LANE_SCRATCH (128 << 10)
#define LANE_RESULTS (FUNCTIONS_MAX * sizeof(uint64_t))
#define LANE_BYTES (LANE_RESULTS + LANE_SCRATCH)
#define RING_BYTES LANE_RESULTS

struct lane {
	_Alignas(128) uint64_t owner; /* pid << 32 | tid */
	uint64_t head;		      /* bytes ever put in the ring, in whole events */
	uint64_t calls;		      /* for telling a trace's calls apart */
	_Alignas(128) uint64_t tail;  /* bytes ever taken */
};

/* Strings are offsets into `names`, where 0 is "". */
struct shared_function {
	uint64_t address;
	uint64_t calls, injected; /* for inject */
	uint32_t next;		  /* in its bucket: an index plus 1 */
	uint32_t module, path, name, reason;
	uint8_t method;
	uint8_t exact; /* a target named it, so it is shown even if it was never called */
	uint8_t ready;
};

enum session_state { SESSION_NEW, SESSION_OFFERED, SESSION_ATTACHED, SESSION_FAILED, SESSION_DETACHED };

struct geometry {
	uint64_t lanes, data_bytes;
};

struct shared {
	uint64_t magic, token;
	struct geometry geometry;
	double ns_per_tick;
	uint64_t start_ticks;
	uint32_t words, words_size;
	uint32_t state;	   /* enum session_state, of the first process; a futex */
	uint32_t failure;  /* why it failed */
	uint32_t owner;	   /* a robust futex: the thread id of `probe` for as long as it reads */
	uint32_t doorbell; /* a futex that wakes `probe` to empty the rings */
	bool never_wait;   /* drop events rather than wait for room in a ring */

	_Alignas(128) uint32_t pulse; /* changes while `probe` works on what it took from the rings */

	_Alignas(128) uint64_t missed;
	uint64_t dropped;
	uint64_t names_used, data_used;
	uint32_t function_count, lanes_used, lane_cursor;
	uint32_t stack_modules; /* a list in the data */

	struct {
		uint8_t matched;
		uint8_t crowded; /* there was no room for all of its matches */
		uint32_t fault;	 /* says so, or why it has not matched */
	} targets[TARGETS_MAX];
	uint32_t function_buckets[BUCKETS];
	struct shared_function functions[FUNCTIONS_MAX];
	char names[NAMES_BYTES];

	/* Results, from here on; the data and the lanes' bodies follow. */
	uint32_t stack_buckets[BUCKETS];
	struct lane lanes[LANES_MAX];
};

struct session {
	struct shared *shared;
	struct geometry geometry;
	double ns_per_tick;
	uint64_t start_ticks;
};

/* As large as this process's limits allow. */
struct geometry session_geometry(void);
size_t session_size(struct geometry geometry);

/* A sealed memory file of that size, or a negative errno. */
int session_file(struct geometry geometry);

/* Maps the file, or with -1 private memory, at `place` unless that is NULL. */
int session_map(struct session *session, struct geometry geometry, int fd, void *place);

/* A limit on file size also binds memory files. System V memory is free of it. Returns its id, or a negative errno. */
int session_segment(struct session *session, struct geometry geometry);
int session_join_segment(struct session *session, int id, uint64_t token);

/* Fills in a new session, and offers it to the shim. */
bool session_offer(struct session *session, const struct options *options);

/* Maps a session that was offered with this token, or with 0 any. */
int session_join(struct session *session, int fd, uint64_t token, void *place);

uint32_t session_add_string(struct session *session, const char *text, size_t size);

/* The function's index, the same in every process; or -1 when there is no room. */
int session_function(struct session *session, const struct probe_site *site);

/* For readers. These return "" or NULL for an offset that is out of bounds. */

#define STRING_SIZE 2100
const char *session_string(const struct session *session, uint32_t offset, char text[STRING_SIZE]);
uint32_t session_function_count(const struct session *session);
uint32_t session_lane_count(const struct session *session);

static inline void session_pulse(const struct session *session)
{
	STORE(session->shared->pulse, session->shared->pulse + 1);
}

static inline char *session_data_start(const struct session *session)
{
	return (char *)(session->shared + 1);
}

static inline void *session_data(const struct session *session, uint64_t offset, size_t size)
{
	bool inside = offset && offset % 8 == 0 && offset + size <= session->geometry.data_bytes;

	return inside ? session_data_start(session) + offset : NULL;
}

static inline char *session_lane_body(const struct session *session, size_t lane)
{
	return session_data_start(session) + session->geometry.data_bytes + lane * LANE_BYTES;
}

/* Zeroed room in the data, on cache lines of its own, or 0. Fit for a light handler. */
static inline uint32_t session_allocate(const struct session *session, size_t size)
{
	uint64_t offset = ADD(session->shared->data_used, align_up(size, DATA_ALIGN)) + DATA_ALIGN;

	return offset + size <= session->geometry.data_bytes ? offset : 0;
}

/* Latency. A bucket is 1/32 of a power of two wide, so its middle is within 1.6% of all that it holds. */

#define HISTOGRAM_STEP_BITS 5
#define HISTOGRAM_BUCKETS ((48 - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS)

struct histogram {
	uint64_t total, max; /* in ticks */
	uint64_t buckets[HISTOGRAM_BUCKETS];
};

static inline size_t histogram_bucket(uint64_t ticks)
{
	unsigned shift = 63 - HISTOGRAM_STEP_BITS - __builtin_clzll(ticks | 1 << HISTOGRAM_STEP_BITS);

	return MIN((shift << HISTOGRAM_STEP_BITS) + (ticks >> shift), HISTOGRAM_BUCKETS - 1);
}

/* Stacks. Links are offsets into the data. */

#define STACK_DEPTH_MAX 127

struct stack_module {
	uint32_t next;
	uint32_t path;
	uint64_t bias;
	uint64_t fingerprint; /* of the first FINGERPRINT_SIZE bytes, which hold the build id */
};

#define FINGERPRINT_SIZE 1024

struct stack {
	uint32_t next;
	uint32_t function;
	uint32_t depth;
	uint32_t cut; /* it went on, past STACK_DEPTH_MAX */
	uint64_t hash, count;
	struct stack_frame {
		uint64_t address;
		uint64_t module;
	} frames[]; /* the callers, nearest first */
};
