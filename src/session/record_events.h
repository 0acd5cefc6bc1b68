/* What `record` puts through a lane's ring. */
#pragma once

#include "base/util.h"

/*
 * The ring's bytes go into the file as they are, so docs/recording.md fixes this format. An event is three
 * varints. The first is function << 2 | kind; for a call's entry or exit the others are signed differences from the
 * lane's last event, in ticks and in the stack pointer / 8. A thread event has a pid and a tid, and resets both to 0.
 */
enum record_kind { RECORD_ENTRY, RECORD_EXIT, RECORD_THREAD, RECORD_LEFT };

/* The first number of an event that names the stack which the next ones are on. It resets both differences too. */
#define RECORD_STACK (1 << 2 | RECORD_THREAD)

/* That of one which names a stack pointer / 8. The calls that are open there and below have no part in the next one. */
#define RECORD_DISPLACED (2 << 2 | RECORD_THREAD)

/* A marker was hit: its function, and the difference in ticks. */
#define RECORD_MARK (3 << 2 | RECORD_THREAD)

/* A flight recorder let the earlier events go: the ticks and the stack pointer that the next differences are from. */
#define RECORD_CUT (4 << 2 | RECORD_THREAD)

/* After these two come as many bytes as their third number says: the next event's values, and the thread's name. */
#define RECORD_VALUES (5 << 2 | RECORD_THREAD)
#define RECORD_NAME (6 << 2 | RECORD_THREAD)

/*
 * Only in the file: as a thread event, with a pid and a goroutine's id. In a ring, a stack event whose third number is
 * not 0 has that id as its second. The third then rises with each piece of the goroutine's events, in whatever ring.
 */
#define RECORD_GOROUTINE (7 << 2 | RECORD_THREAD)

/* A value starts with its column * 8, plus these. */
enum { RECORDED_TEXT = 1, RECORDED_CUT = 2, RECORDED_BAD = 4 };

#define RECORD_EVENT_MAX 30 /* without such bytes */
#define RECORD_NAME_MAX 15

static inline uint64_t zigzag(uint64_t difference)
{
	return difference << 1 ^ (uint64_t)((int64_t)difference >> 63);
}

static inline uint64_t unzigzag(uint64_t value)
{
	return value >> 1 ^ -(value & 1);
}

/* These two return how many bytes they wrote. */
static inline size_t record_number_write(char *bytes, uint64_t value)
{
	size_t size = 0;

	for (; value >= 0x80; value >>= 7)
		bytes[size++] = (char)(value | 0x80);
	bytes[size] = (char)value;
	return size + 1;
}

static inline size_t record_event_write(char *bytes, uint64_t first, uint64_t second, uint64_t third)
{
	size_t size = record_number_write(bytes, first);

	size += record_number_write(bytes + size, second);
	return size + record_number_write(bytes + size, third);
}

static inline bool record_number_read(const uint8_t **at, const uint8_t *end, uint64_t *number)
{
	*number = 0;
	for (unsigned shift = 0; shift == 0 || (*at)[-1] & 0x80; shift += 7) {
		if (*at == end || shift > 63)
			return false;
		*number |= (uint64_t)(*(*at)++ & 0x7f) << shift;
	}
	return true;
}

/* Returns the size of three numbers that lie within these 8 bytes, or 0. Lengths are hard to predict, so no branch. */
static ALWAYS_INLINE size_t record_short_read(const uint8_t *bytes, uint64_t numbers[3])
{
	uint64_t word, ends, later_ends, last_ends;
	unsigned first, second, size;

	__builtin_memcpy(&word, bytes, sizeof word);
	ends = ~word & UINT64_C(0x8080808080808080);
	later_ends = ends & (ends - 1);
	last_ends = later_ends & (later_ends - 1);
	if (__builtin_expect(!last_ends, 0))
		return 0;
	first = (__builtin_ctzll(ends) + 1) / 8 * 7;
	second = (__builtin_ctzll(later_ends) + 1) / 8 * 7;
	size = (__builtin_ctzll(last_ends) + 1) / 8;
	/* Drops what follows the event, and closes the gaps between the groups of 7 bits. */
	word &= last_ends ^ (last_ends - 1);
	word = (word & UINT64_C(0x007f007f007f007f)) | (word & UINT64_C(0x7f007f007f007f00)) >> 1;
	word = (word & UINT64_C(0x00003fff00003fff)) | (word & UINT64_C(0x3fff00003fff0000)) >> 2;
	word = (word & UINT64_C(0x000000000fffffff)) | (word & UINT64_C(0x0fffffff00000000)) >> 4;
	numbers[0] = word & ~(UINT64_MAX << first);
	numbers[1] = (word & ~(UINT64_MAX << second)) >> first;
	numbers[2] = word >> second;
	return size;
}

/* Takes one event off the bytes, if all of it is there. Any bytes of its own end at the new `at`. */
static ALWAYS_INLINE bool record_event_read(const uint8_t **at, const uint8_t *end, uint64_t numbers[3])
{
	size_t size = end - *at >= 8 ? record_short_read(*at, numbers) : 0;

	*at += size;
	if (!size && !(record_number_read(at, end, &numbers[0]) && record_number_read(at, end, &numbers[1]) &&
		       record_number_read(at, end, &numbers[2])))
		return false;
	if (__builtin_expect(numbers[0] != RECORD_VALUES && numbers[0] != RECORD_NAME, 1))
		return true;
	if (numbers[2] > (size_t)(end - *at))
		return false;
	*at += numbers[2];
	return true;
}
