/* A latency histogram in shared memory. A bucket is 1/32 of a power of two wide, so its middle is within 1.6% of all
 * that it holds. */
#pragma once

#include "session/layout.h"

#define HISTOGRAM_STEP_BITS 5
#define HISTOGRAM_STEPS (1 << HISTOGRAM_STEP_BITS)
#define HISTOGRAM_OCTAVES 44
#define HISTOGRAM_BUCKETS (HISTOGRAM_OCTAVES * HISTOGRAM_STEPS)

/* A function's times fall into few octaves, so each gets its buckets when it is first used. */
struct histogram {
	uint64_t total, max; /* in ticks; a call within another of the same function adds nothing to the total */
	uint64_t open;	     /* calls whose end has not been seen */
	uint64_t left;	     /* of those that were timed, the calls that did not return */
	uint64_t inlined;    /* calls that have no end to see */

	/* The agent's own: the part of `total` from the thread's own stack, and when the last call to end had started.
	 */
	uint64_t covered, last_start;
	shared_offset octaves[HISTOGRAM_OCTAVES]; /* of struct octave */
	shared_offset slowest;			  /* a struct slow_calls */
	uint64_t crossed; /* calls during which one that began earlier ended, which takes a switch of stacks */
	uint64_t due;	  /* see histogram_due(); 0 before the first call */
};

struct octave {
	uint64_t buckets[HISTOGRAM_STEPS];
};

/*
 * A call's bucket is written only when the next call ends. Its address is known late, and where loads may not pass
 * stores, as in many virtual machines, the whole program would wait for it. Until then one word has the bucket and its
 * count. Whoever reads that word first, and takes the larger count, misses no call and sees none twice.
 */
#define DUE_BUCKET_BITS 11
_Static_assert(HISTOGRAM_BUCKETS <= 1 << DUE_BUCKET_BITS, "any bucket can be due");

static inline uint64_t histogram_due(size_t bucket, uint64_t count)
{
	return count << DUE_BUCKET_BITS | bucket;
}

static inline size_t due_bucket(uint64_t due)
{
	return due % (1 << DUE_BUCKET_BITS);
}

static inline uint64_t due_count(uint64_t due)
{
	return due >> DUE_BUCKET_BITS;
}

static inline size_t bucket_of_number(uint64_t number)
{
	unsigned shift = 63 - HISTOGRAM_STEP_BITS - __builtin_clzll(number | HISTOGRAM_STEPS);

	return (shift << HISTOGRAM_STEP_BITS) + (number >> shift);
}

static inline size_t histogram_bucket(uint64_t ticks)
{
	return MIN(bucket_of_number(ticks), HISTOGRAM_BUCKETS - 1);
}
