/* The layout of a recording, which docs/recording.md fixes. */
#pragma once

#include <stdint.h>

#define RECORDING_FIRST_LANES 1024 /* the rest have a block type of their own */
#define RECORDING_LANES (1 << 22)
#define RECORDING_FUNCTIONS 262144
#define RECORDING_NAME_MAX 2100

#define RECORDING_MAGIC "PROBEREC"
#define RECORDING_VERSION 2
#define BLOCK_BYTES_MAX (4 << 20)

struct recording_header {
	char magic[8];
	uint32_t version, size;
	uint64_t femtoseconds_per_tick;
};

enum block_type {
	BLOCK_FUNCTION = 1,
	BLOCK_EVENTS,
	BLOCK_END,
	BLOCK_MORE_EVENTS,
	BLOCK_UNPROBED,
	BLOCK_LATE_ENTRIES,
	BLOCK_COLUMNS,
	BLOCK_FORGOTTEN,
	BLOCK_DOUBT,
	BLOCK_HAZARD,
};

struct block_header {
	uint32_t type, size;
};
