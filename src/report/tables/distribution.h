/* How numbers are spread: a function's or a group's times, or the values of --hist. NULL is an empty one. */
#pragma once

#include "formats/writer.h"

/* It holds any number of 64 bits, signed or not, and any sum of them. */
typedef __int128 wide_integer;

/* A bucket is 1/32 of a power of two wide; see session/histogram.h. Those of negative numbers are negative. */
struct bucket {
	int64_t index : 12;
	uint64_t calls : 52;
};

struct distribution {
	wide_integer min, max;
	uint64_t total; /* only of times */
	uint32_t count;
	struct bucket buckets[]; /* those that are not empty, in rising order */
};

/* These make or move it, and return false if memory is out. free() ends it. */
bool distribution_add(struct distribution **distribution, int bucket, uint64_t calls);
bool distribution_merge(struct distribution **distribution, const struct distribution *other);

/* Takes in the bounds and the total of numbers whose buckets have been added. */
void distribution_bound(struct distribution *distribution, wide_integer min, wide_integer max, uint64_t total);

uint64_t distribution_calls(const struct distribution *distribution);

/* The number that stands for a bucket: its middle, or with `is_round` a power of two that it starts at. */
wide_integer bucket_value(int bucket, bool is_round);
wide_integer distribution_percentile(const struct distribution *distribution, unsigned percent, bool is_round);

/* The numbers from `from` up to, and without, `to`. */
struct band {
	wide_integer from, to;
	uint64_t calls;
};

#define BANDS_MAX 130

/* One band for 0, and one for each power of two, from the first that has calls to the last. Each number is scaled. */
size_t distribution_bands(const struct distribution *distribution, double scale, struct band bands[BANDS_MAX]);

/* Draws those. With a scale, the numbers are ticks of so many nanoseconds. */
void distribution_draw(struct out *out, const struct distribution *distribution, double ns_per_tick);

/* Right-aligned in `width`. In JSON, one that a double cannot hold is a string. */
void out_wide_integer(struct out *out, int width, wide_integer number, bool json);
