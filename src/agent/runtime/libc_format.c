/* Numbers to and from text, as far as the engine's messages and /proc need. See libc_string.c. */
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names */

static const char digits[] = "0123456789abcdef";

struct sink {
	char *text;
	size_t size, length;
};

static void put(struct sink *sink, const char *bytes, size_t count)
{
	for (size_t i = 0; i < count; i++, sink->length++)
		if (sink->length + 1 < sink->size)
			sink->text[sink->length] = bytes[i];
}

static void put_number(struct sink *sink, const char *prefix, uint64_t number, unsigned base)
{
	char text[20], *start = text + sizeof text;

	do {
		*--start = digits[number % base];
		number /= base;
	} while (number);
	put(sink, prefix, strlen(prefix));
	put(sink, start, text + sizeof text - start);
}

/* Takes %[#][.PRECISION][l|z]KIND, after its percent sign, and returns what follows. */
static const char *convert(struct sink *sink, const char *format, va_list *args)
{
	const char *prefix = *format == '#' ? "0x" : "", *text;
	size_t precision = PTRDIFF_MAX, longs;
	int64_t number;

	format += *format == '#';
	if (*format == '.')
		precision = strtoull(format + 1, (char **)&format, 10);
	longs = strspn(format, "lz");
	format += longs;
	switch (*format) {
	case 's':
		text = va_arg(*args, const char *);
		put(sink, text, strnlen(text, precision));
		break;
	case 'c':
		put(sink, &(char){(char)va_arg(*args, int)}, 1);
		break;
	case 'd':
		number = longs ? va_arg(*args, long) : va_arg(*args, int);
		put_number(sink, number < 0 ? "-" : "", number < 0 ? -(uint64_t)number : (uint64_t)number, 10);
		break;
	case 'u':
	case 'x':
		put_number(sink, prefix, longs ? va_arg(*args, unsigned long) : va_arg(*args, unsigned),
			   *format == 'u' ? 10 : 16);
		break;
	case 'p':
		put_number(sink, "0x", (uintptr_t)va_arg(*args, void *), 16);
		break;
	default:
		put(sink, format, 1);
	}
	return format + 1;
}

int vsnprintf(char *text, size_t size, const char *format, va_list given)
{
	struct sink sink = {text, size, 0};
	va_list args;

	va_copy(args, given);
	while (*format) {
		if (*format == '%')
			format = convert(&sink, format + 1, &args);
		else
			put(&sink, format++, 1);
	}
	va_end(args);
	if (size)
		text[sink.length < size ? sink.length : size - 1] = 0;
	return (int)sink.length;
}

int snprintf(char *text, size_t size, const char *format, ...)
{
	va_list args;
	int length;

	va_start(args, format);
	length = vsnprintf(text, size, format, args);
	va_end(args);
	return length;
}

/* Both take digits in lower case, with no sign or prefix. */
unsigned long long strtoull(const char *text, char **end, int base)
{
	unsigned long long number = 0;

	text += strspn(text, " \t");
	for (const char *digit; (digit = memchr(digits, *text, base)); text++)
		number = number * base + (digit - digits);
	if (end)
		*end = (char *)text;
	return number;
}

long strtol(const char *text, char **end, int base)
{
	return (long)strtoull(text, end, base);
}

/* Only operations ask, one at a time. */
char *strerror(int number)
{
	static char text[24];

	snprintf(text, sizeof text, "errno %d", number);
	return text;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
