/* Reads DWARF's numbers from untrusted bytes. */
#pragma once

#include "base/util.h"
#include "core/elf/elf_file.h"

/* Reading past the end gives zeros and sets `failed`. */
struct cursor {
	const uint8_t *at, *end;
	bool failed;
};

static inline struct cursor cursor_at(struct bytes memory, uintptr_t address)
{
	size_t offset = address - (uintptr_t)memory.data;

	/* C allows no arithmetic on a null pointer, not even adding 0. */
	if (!memory.data)
		memory = (struct bytes){(const uint8_t *)"", 0};
	return (struct cursor){memory.data + MIN(offset, memory.size), memory.data + memory.size, false};
}

static inline const uint8_t *take(struct cursor *cursor, uint64_t size)
{
	static const uint8_t zeros[8];

	if (size > (size_t)(cursor->end - cursor->at)) {
		cursor->at = cursor->end;
		cursor->failed = true;
		return zeros;
	}
	cursor->at += size;
	return cursor->at - size;
}

static inline uint64_t take_fixed(struct cursor *cursor, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, take(cursor, size), size);
	return value;
}

static inline uint64_t take_leb(struct cursor *cursor, bool is_signed)
{
	uint64_t value = 0;
	unsigned bits = 0;
	uint8_t byte;

	do {
		byte = *take(cursor, 1);
		value |= bits < 64 ? (uint64_t)(byte & 0x7f) << bits : 0;
		bits = MIN(bits + 7, 64);
	} while (byte & 0x80);
	return is_signed ? (uint64_t)sign_extend(value, bits) : value;
}

static inline struct cursor cursor_over(struct bytes bytes)
{
	return cursor_at(bytes, (uintptr_t)bytes.data);
}
