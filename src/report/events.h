/* What goes through a lane's ring. */
#pragma once

#include "base/util.h"

/*
 * record. The ring's bytes go into the file as they are, so docs/recording.md fixes this format. An event is three
 * varints. The first is function << 2 | kind; for a call's entry or exit the others are signed differences from the
 * lane's last event, in ticks and in the stack pointer / 8. A thread event has a pid and a tid, and resets both to 0.
 */
enum record_kind { RECORD_ENTRY, RECORD_EXIT, RECORD_THREAD };

#define RECORD_EVENT_MAX 30

static inline uint64_t zigzag(uint64_t difference)
{
	return difference << 1 ^ (uint64_t)((int64_t)difference >> 63);
}

static inline uint64_t unzigzag(uint64_t value)
{
	return value >> 1 ^ -(value & 1);
}

/* Takes one event's three numbers off the bytes, if they are all there. */
static inline bool record_event_read(const uint8_t **at, const uint8_t *end, uint64_t numbers[3])
{
	for (int i = 0; i < 3; i++) {
		numbers[i] = 0;
		for (unsigned shift = 0; shift == 0 || (*at)[-1] & 0x80; shift += 7) {
			if (*at == end || shift > 63)
				return false;
			numbers[i] |= (uint64_t)(*(*at)++ & 0x7f) << shift;
		}
	}
	return true;
}

#define RECORDING_MAGIC "PROBEREC"
#define RECORDING_VERSION 1
#define BLOCK_BYTES_MAX (4 << 20)

/* The file is little-endian. */
struct recording_header {
	char magic[8];
	uint32_t version, size;
	uint64_t femtoseconds_per_tick;
};

enum block_type { BLOCK_FUNCTION = 1, BLOCK_EVENTS, BLOCK_END };

struct block_header {
	uint32_t type, size;
};

/* trace. Values follow the event, each padded to 8 bytes. */

enum trace_kind {
	TRACE_ENTRY,
	TRACE_ENTRY_ONLY, /* its return cannot be probed */
	TRACE_EXIT,
	TRACE_FILTERED, /* it returned, and is not to be shown */
};

struct trace_event {
	uint32_t size;
	uint32_t function;
	uint32_t pid, tid;
	uint64_t call, ticks;
	int32_t error_number;
	uint16_t spec;
	uint16_t kind;
};

enum value_status { VALUE_WHOLE, VALUE_CUT, VALUE_BAD };

struct trace_value {
	uint64_t bits; /* for VALUE_BAD, the address that could not be read */
	uint32_t size; /* of the bytes that follow */
	uint16_t field;
	uint16_t status;
};
