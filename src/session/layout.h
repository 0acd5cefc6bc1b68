/*
 * A channel is the memory that one program shares with `probe`: from an exec(), or an attach, on. Its children share it
 * too, until they run another program. Results live there, so they outlast a crash.
 *
 * It is a sparse file that is used from its start, and the program maps only as much as is used. Writers take no lock,
 * since any of them may die at any moment. `probe` trusts nothing in it. Both sides are always of the same build.
 */
#pragma once

#include "base/util.h"
#include "query/options.h"

#define CHANNEL_MAGIC (UINT64_C(0x70726f6202000000) + sizeof(struct channel_header))

/* A place in a channel, in units of SHARED_UNIT bytes. 0 is none. */
typedef uint32_t shared_offset;
#define SHARED_UNIT 64

#define FUNCTIONS_MAX 262144
#define QUESTIONS_MAX (1 << 20)

/* A process as it sees itself: the inode of its pid namespace, or 0 if that is unknown, and its pid there. */
struct process_id {
	uint32_t namespace, pid;
};

static inline bool same_process(struct process_id a, struct process_id b)
{
	return a.namespace == b.namespace && a.pid == b.pid;
}

/*
 * Each probed function has a slot in one of a channel's segments, which are added as libraries are loaded. A thread
 * has a table for each segment that it has hit, so no table ever has to grow.
 */
#define SEGMENTS 8

/* A child of vfork() may claim a lane that its parent goes on to use, and cannot always be told from other children. */
enum lane_state { LANE_FREE, LANE_OWNED, LANE_OWNER_UNSURE };

/* One thread's results. When its process has ended, `probe` empties it and offers it to another. */
struct lane {
	shared_offset next, next_free;
	uint32_t state; /* enum lane_state; set after `owner` */
	struct process_id owner;
	shared_offset tables[SEGMENTS];
	shared_offset stacks; /* the root of a tree of struct stack */
	int32_t undecided;    /* open calls, on which the filter decides at their end; only the sum over lanes counts */

	/* Each a struct group_table, and the rest of a chunk for their groups: its words << 32 | where they start. */
	shared_offset own_groups, common_groups;
	uint64_t group_room;

	/* Events. The ring is swapped for a larger one only while it is empty. Its size is a power of two. */
	shared_offset ring;
	uint32_t ring_size;
	uint64_t head;		    /* bytes ever put in, in whole events */
	_Alignas(64) uint64_t tail; /* bytes ever taken */
};

#define RING_BYTES_MAX (2 << 20)

/* inject's entry in a table. */
struct injections {
	uint64_t calls, injected;
};

/* A return address. stacks.h has the stacks that are made of them. */
struct stack_frame {
	uint64_t address; /* from the module's lowest, if there is one */
	uint32_t file;	  /* as `probe` numbers the modules' files, or 0 */
};

/* Says that a process, or a part of its run, is missing from the results. */
struct unprobed_note {
	shared_offset next;
	uint32_t doubt, function; /* with an enum hook_doubt, the note says only that of this function */
	struct process_id process;
	char program[248], reason[243];
	uint8_t is_whole; /* as in struct unprobed */
};

/* Carries one request and its answer; see messages.h. Its buffer stays, for the next. */
enum mailbox_state { MAILBOX_FREE, MAILBOX_FILLING, MAILBOX_ASKED, MAILBOX_ANSWERED };

struct mailbox {
	_Alignas(64) uint32_t state; /* a futex */
	uint32_t request;	     /* enum request */
	struct process_id sender;
	int32_t error; /* of the answer: 0, or a negative errno with a message in the buffer */
	uint32_t size, capacity;
	shared_offset buffer;
	uint32_t unattended; /* the sender does not wait for the answer */
};

#define MAILBOXES 16

/* What the agent needs of the options. */
struct settings {
	uint32_t mode; /* enum mode */
	bool has_filter, force_trap, wants_code;
	bool only_plans, wants_stacks;
	bool is_first;		/* `probe` waits to hear how this program's start went */
	bool each_process;	/* each process reports for itself, as under the shim alone */
	uint64_t token;		/* tells this session from others */
	bool uses_system_clock; /* see clock_counter_is_sound() */
	double ns_per_tick;
	uint64_t scaled_ns_per_tick; /* times 2^32, for hits */
	uint64_t start_ticks;
	struct injection injection;
	uint64_t agent_device, agent_inode;
	shared_offset agent_path;
	shared_offset handlers_path, library_path; /* for `load`: its operand, and libprobe.so */
};

struct channel_header {
	uint64_t magic;
	uint64_t capacity; /* in bytes */
	struct settings settings;

	/* The seccomp filters that the program had when it joined, as base/seccomp_filter.h lists them. */
	shared_offset filters;
	uint32_t filters_size;

	uint32_t joined;
	uint32_t owner;	   /* a robust futex: holds a thread id of `probe` for as long as the session lasts */
	uint32_t doorbell; /* a futex that wakes `probe`, for a mailbox or a ring */

	_Alignas(128) uint32_t pulse; /* changes several times a second, unless `probe` is stopped */
	uint32_t missed_pulse;	      /* the pulse plus 1, once a process has waited in vain for it to change */

	_Alignas(128) uint64_t used; /* in bytes */
	uint64_t missed, dropped;
	uint64_t free_lanes; /* a count of changes << 32 | the first */
	shared_offset lanes, notes;
	shared_offset common_lane;	      /* holds the groups that all processes share */
	shared_offset call_numbers[SEGMENTS]; /* see REQUEST_CALL_NUMBER */
	struct mailbox mailboxes[MAILBOXES];
};

/* Takes zeroed room from the end of what is used, or returns 0. */
static inline shared_offset channel_take(struct channel_header *header, uint64_t capacity, uint64_t size)
{
	uint64_t start = ADD(header->used, align_up(size, SHARED_UNIT));

	return start < capacity && size <= capacity - start ? start / SHARED_UNIT : 0;
}
