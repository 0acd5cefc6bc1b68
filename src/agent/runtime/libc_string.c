/*
 * The agent links to nothing, so it has its own copies of the few functions of libc that the engine uses. They are
 * hidden, use integer registers only, and make no call that the program could see.
 */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's headers use reserved names */

typedef uint64_t __attribute__((may_alias, aligned(1))) any_word;

void *memmove(void *to, const void *from, size_t size)
{
	const char *source = from;
	char *target = to;
	size_t at = 0;

	if ((uintptr_t)target - (uintptr_t)source < size) {
		while (size--)
			target[size] = source[size];
		return to;
	}
	for (; at + sizeof(any_word) <= size; at += sizeof(any_word))
		*(any_word *)(target + at) = *(const any_word *)(source + at);
	for (; at < size; at++)
		target[at] = source[at];
	return to;
}

void *memcpy(void *to, const void *from, size_t size)
{
	return memmove(to, from, size);
}

void *memset(void *to, int byte, size_t size)
{
	char *target = to;
	size_t at = 0;

	for (; at + sizeof(any_word) <= size; at += sizeof(any_word))
		*(any_word *)(target + at) = (uint8_t)byte * UINT64_C(0x0101010101010101);
	for (; at < size; at++)
		target[at] = (char)byte;
	return to;
}

int memcmp(const void *a, const void *b, size_t size)
{
	const uint8_t *first = a, *second = b;

	for (size_t at = 0; at < size; at++)
		if (first[at] != second[at])
			return first[at] - second[at];
	return 0;
}

void *memchr(const void *bytes, int byte, size_t size)
{
	for (const uint8_t *at = bytes; size; at++, size--)
		if (*at == (uint8_t)byte)
			return (void *)at;
	return NULL;
}

size_t strnlen(const char *text, size_t most)
{
	size_t length = 0;

	while (length < most && text[length])
		length++;
	return length;
}

size_t strlen(const char *text)
{
	return strnlen(text, PTRDIFF_MAX);
}

int strncmp(const char *a, const char *b, size_t most)
{
	for (size_t at = 0; at < most; at++)
		if (a[at] != b[at] || !a[at])
			return (uint8_t)a[at] - (uint8_t)b[at];
	return 0;
}

int strcmp(const char *a, const char *b)
{
	return strncmp(a, b, PTRDIFF_MAX);
}

char *strchr(const char *text, int wanted)
{
	while (*text && *text != (char)wanted)
		text++;
	return *text == (char)wanted ? (char *)text : NULL;
}

char *strrchr(const char *text, int wanted)
{
	for (size_t at = strlen(text) + 1; at--;)
		if (text[at] == (char)wanted)
			return (char *)text + at;
	return NULL;
}

char *strstr(const char *text, const char *part)
{
	for (size_t length = strlen(part); strncmp(text, part, length) != 0; text++)
		if (!*text)
			return NULL;
	return (char *)text;
}

static size_t span(const char *text, const char *set, bool inside)
{
	size_t length = 0;

	while (text[length] && (strchr(set, text[length]) != NULL) == inside)
		length++;
	return length;
}

size_t strspn(const char *text, const char *set)
{
	return span(text, set, true);
}

size_t strcspn(const char *text, const char *set)
{
	return span(text, set, false);
}

char *stpcpy(char *to, const char *from)
{
	size_t length = strlen(from);

	return (char *)memcpy(to, from, length + 1) + length;
}

char *strcpy(char *to, const char *from)
{
	return memcpy(to, from, strlen(from) + 1);
}

/* Only ever called with one delimiter. */
char *strsep(char **rest, const char *delimiter)
{
	char *start = *rest, *end = start ? strchr(start, *delimiter) : NULL;

	if (end)
		*end++ = 0;
	*rest = end;
	return start;
}

/* <stdlib.h> has an inline version for optimised builds, so it is not included here. */
void *bsearch(const void *key, const void *items, size_t count, size_t size, int (*order)(const void *, const void *));

void *bsearch(const void *key, const void *items, size_t count, size_t size, int (*order)(const void *, const void *))
{
	for (size_t low = 0, high = count; low < high;) {
		size_t middle = low + (high - low) / 2;
		const char *item = (const char *)items + middle * size;
		int side = order(key, item);

		if (!side)
			return (void *)item;
		if (side < 0)
			high = middle;
		else
			low = middle + 1;
	}
	return NULL;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
