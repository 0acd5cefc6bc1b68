#include "report/tables/distribution.h"

#include <inttypes.h>
#include <stdlib.h>

#include "session/histogram.h"

#define BAR_START 40 /* the most columns to its left */
#define BAR_WIDTH 40
#define JSON_INTEGER_MAX (INT64_C(1) << 53)
#define ZERO_BAND 64
#define BEYOND ((wide_integer)1 << 64)

/* It has room for the next power of two of buckets. */
static bool make_room(struct distribution **place)
{
	size_t count = *place ? (*place)->count : 0;
	struct distribution *larger;

	if (count & (count - 1))
		return true;
	larger = realloc(*place, sizeof *larger + MAX(2 * count, 1) * sizeof *larger->buckets);
	if (larger && !count)
		*larger = (struct distribution){BEYOND, -BEYOND};
	if (larger)
		*place = larger;
	return larger;
}

bool distribution_add(struct distribution **distribution, int bucket, uint64_t calls)
{
	size_t low = 0, count = *distribution ? (*distribution)->count : 0;
	struct bucket *at;

	if (!calls)
		return true;
	for (size_t high = count; low < high;)
		if ((*distribution)->buckets[(low + high) / 2].index < bucket)
			low = (low + high) / 2 + 1;
		else
			high = (low + high) / 2;
	if (low < count && (*distribution)->buckets[low].index == bucket) {
		(*distribution)->buckets[low].calls += calls;
		return true;
	}
	if (!make_room(distribution))
		return false;
	at = &(*distribution)->buckets[low];
	memmove(at + 1, at, ((*distribution)->count++ - low) * sizeof *at);
	*at = (struct bucket){bucket, calls};
	return true;
}

void distribution_bound(struct distribution *distribution, wide_integer min, wide_integer max, uint64_t total)
{
	if (!distribution)
		return;
	distribution->min = MIN(distribution->min, min);
	distribution->max = MAX(distribution->max, max);
	distribution->total += total;
}

bool distribution_merge(struct distribution **distribution, const struct distribution *other)
{
	for (size_t i = 0; other && i < other->count; i++)
		if (!distribution_add(distribution, (int)other->buckets[i].index, other->buckets[i].calls))
			return false;
	if (other)
		distribution_bound(*distribution, other->min, other->max, other->total);
	return true;
}

uint64_t distribution_calls(const struct distribution *distribution)
{
	uint64_t calls = 0;

	for (size_t i = 0; distribution && i < distribution->count; i++)
		calls += distribution->buckets[i].calls;
	return calls;
}

wide_integer bucket_value(int bucket, bool is_round)
{
	unsigned index = abs(bucket), shift = index >> HISTOGRAM_STEP_BITS ? (index >> HISTOGRAM_STEP_BITS) - 1 : 0;
	wide_integer value = (wide_integer)(index - (shift << HISTOGRAM_STEP_BITS)) << shift;

	if (!is_round || index % HISTOGRAM_STEPS)
		value += (wide_integer)1 << shift >> 1;
	return bucket < 0 ? -value : value;
}

wide_integer distribution_percentile(const struct distribution *distribution, unsigned percent, bool is_round)
{
	uint64_t calls = distribution_calls(distribution), wanted = calls - calls * (100 - percent) / 100, seen = 0;
	size_t at = 0;
	wide_integer value;

	if (!calls)
		return 0;
	while (at + 1 < distribution->count && (seen += distribution->buckets[at].calls) < wanted)
		at++;
	value = MAX(bucket_value((int)distribution->buckets[at].index, is_round), distribution->min);
	return wanted == calls ? distribution->max : MIN(value, distribution->max);
}

static size_t band_of(wide_integer number)
{
	uint64_t magnitude = MIN(number < 0 ? -number : number, (wide_integer)UINT64_MAX);
	size_t bits = magnitude ? 64 - __builtin_clzll(magnitude) : 0;

	return number < 0 ? ZERO_BAND - bits : ZERO_BAND + bits;
}

/* Negative bands mirror the others: -1, then -3 and -2, and so on. */
static wide_integer band_start(size_t band)
{
	if (band > ZERO_BAND)
		return (wide_integer)1 << (band - ZERO_BAND - 1);
	return 1 - ((wide_integer)1 << (ZERO_BAND - band));
}

size_t distribution_bands(const struct distribution *distribution, double scale, struct band bands[BANDS_MAX])
{
	size_t first = 0, count = 0;

	for (size_t i = 0; distribution && i < distribution->count; i++) {
		wide_integer value = bucket_value((int)distribution->buckets[i].index, false);
		size_t band = band_of(scale == 1 ? value : (wide_integer)((double)value * scale));

		if (!i)
			first = band;
		for (; first + count <= band; count++)
			bands[count] = (struct band){band_start(first + count), band_start(first + count + 1)};
		bands[count - 1].calls += distribution->buckets[i].calls;
	}
	return count;
}

void distribution_draw(struct out *out, const struct distribution *distribution, double ns_per_tick)
{
	struct band bands[BANDS_MAX];
	size_t count = distribution_bands(distribution, ns_per_tick > 0 ? ns_per_tick : 1, bands);
	int bar_width = out->columns ? MAX(MIN((int)out->columns - BAR_START, BAR_WIDTH), 1) : BAR_WIDTH;
	uint64_t tallest = 1;

	for (size_t i = 0; i < count; i++)
		tallest = MAX(tallest, bands[i].calls);
	for (const struct band *band = bands; band < bands + count; band++) {
		if (ns_per_tick > 0) {
			out_duration(out, 12, (double)band->from);
			out_text(out, " ..");
			out_duration(out, 8, (double)band->to);
		} else {
			out_wide_integer(out, 12, band->from, false);
			out_text(out, " .. ");
			out_wide_integer(out, 10, band->to - 1, false);
		}
		out_printf(out, "%12" PRIu64 " |%.*s\n", band->calls,
			   (int)((double)band->calls / (double)tallest * (bar_width - 1)) + (band->calls > 0),
			   "########################################");
	}
}

void out_wide_integer(struct out *out, int width, wide_integer number, bool json)
{
	unsigned __int128 magnitude = number < 0 ? -(unsigned __int128)number : (unsigned __int128)number;
	bool is_quoted = json && magnitude > JSON_INTEGER_MAX;
	char text[48] = "", *at = text + sizeof text - 1;

	do
		*--at = (char)('0' + magnitude % 10);
	while (magnitude /= 10);
	if (number < 0)
		*--at = '-';
	out_printf(out, is_quoted ? "\"%*s\"" : "%*s", width, at);
}
