/* Small things that every part uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#undef MIN
#undef MAX
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define OUT_OF_LINE __attribute__((noinline))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define ADD(place, value) __atomic_fetch_add(&(place), value, __ATOMIC_RELAXED)
#define SWAP_IF(place, expected, value) \
	__atomic_compare_exchange_n(&(place), expected, value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)
#define COMPILER_BARRIER() __atomic_signal_fence(__ATOMIC_SEQ_CST)

static inline uintptr_t align_down(uintptr_t value, uintptr_t alignment)
{
	return value & ~(alignment - 1);
}

static inline uintptr_t align_up(uintptr_t value, uintptr_t alignment)
{
	return align_down(value + alignment - 1, alignment);
}

static inline uintptr_t distance(uintptr_t a, uintptr_t b)
{
	return a > b ? a - b : b - a;
}

static inline int64_t sign_extend(uint64_t value, unsigned bits)
{
	return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static inline bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline const char *file_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

/*
 * Where to suggest that a large mapping go. The kernel would put it next to the libraries, in the address space that
 * branches from their code can reach. `used` is the caller's own count of bytes, and `area` keeps callers apart.
 */
static inline void *far_address(uint64_t *used, unsigned area, size_t size)
{
	uintptr_t start = (uintptr_t)used / 16 * (6 + area), span = (uintptr_t)used / 16 + 1;

	return (void *)align_down(start + ADD(*used, align_up(size, 1 << 16)) % span, 1 << 16);
}

/* FNV-1a. Pass HASH_SEED, or an earlier result to go on from it. */
#define HASH_SEED UINT64_C(0xcbf29ce484222325)
static inline uint64_t hash_bytes(uint64_t hash, const void *data, size_t size)
{
	for (size_t i = 0; i < size; i++)
		/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it cannot follow a word's bytes */
		hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
	return hash;
}

/* The same use, eight bytes at a time, for long names and large structs. */
static inline uint64_t hash_long(uint64_t hash, const void *data, size_t size)
{
	size_t at = 0;

	for (uint64_t word; at + sizeof word <= size; at += sizeof word) {
		unsigned __int128 product;

		__builtin_memcpy(&word, (const uint8_t *)data + at, sizeof word);
		product = (unsigned __int128)(hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
		hash = (uint64_t)product ^ (uint64_t)(product >> 64);
	}
	return at < size ? hash_bytes(hash, (const uint8_t *)data + at, size - at) : hash;
}

/* Spreads a key over 32 bits. */
static inline uint32_t hash_word(uint64_t word)
{
	return (word * UINT64_C(0x9e3779b97f4a7c15)) >> 32;
}
