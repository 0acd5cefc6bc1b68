/* The books of one process's heap: its live blocks, and what each stack has allocated. */
#pragma once

#include "base/hash_map.h"
#include "session/heap_events.h"

/* A block's account and its size share a word. */
#define ACCOUNT_BITS 22
#define BLOCK_BYTES_MAX ((UINT64_C(1) << (64 - ACCOUNT_BITS)) - 1)

/* What one stack has allocated. */
struct account {
	uint64_t allocations, bytes, live_blocks, live_bytes;
	uint64_t peak_bytes, peak_seen; /* see ledger_peak_share() */
	shared_offset stack;
	uint32_t named_stack; /* the reader's own; 0 at first */
};

/* A zeroed one is ready for use. */
struct ledger {
	struct vec accounts;
	uint64_t live_bytes, peak_bytes;
	uint64_t dropped; /* events that were past a limit, or for which memory was out */

	uint64_t peaks;			 /* how often the peak has risen */
	struct hash_map account_numbers; /* by stack, from 1 */
	struct hash_map blocks;		 /* by address */
	struct hash_map resizer_numbers; /* by thread, from 1 */
	struct vec resized;
	struct vec waiting;	  /* of struct heap_event */
	uint64_t entered;	  /* events */
	uint64_t newest, settled; /* the highest number that has come by now, and by the last round's end */
};

/* Takes events from one thread's ring. */
void ledger_take(struct ledger *ledger, const struct heap_event *events, size_t count);

/* After every ring of the process has been read. Enters the events whose order is sure, or with `is_last` all. */
void ledger_end_round(struct ledger *ledger, bool is_last);

/* What the account held at the moment of the peak. */
uint64_t ledger_peak_share(const struct ledger *ledger, const struct account *account);

/* For a process that has ended: frees all but the accounts. */
void ledger_forget_blocks(struct ledger *ledger);
void ledger_free(struct ledger *ledger);
