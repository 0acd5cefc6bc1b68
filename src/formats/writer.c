#include "formats/writer.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define FULL 60000

bool out_grow(struct out *out, size_t size)
{
	if (vec_grow(&out->text, size)) {
		out->text.size -= size;
		return true;
	}
	out->error = out->error ? out->error : ENOMEM;
	return false;
}

void out_printf(struct out *out, const char *format, ...)
{
	char line[768];
	va_list args;
	int size;

	va_start(args, format);
	size = vsnprintf(line, sizeof line, format, args);
	va_end(args);
	out_bytes(out, line, MIN((size_t)MAX(size, 0), sizeof line - 1));
}

/* The length of the well-formed UTF-8 character here, or 0. */
static size_t character_length(const uint8_t *bytes, size_t size, uint32_t *code)
{
	static const uint32_t smallest[] = {[2] = 0x80, 0x800, 0x10000};
	size_t length = bytes[0] < 0x80 ? 1 : bytes[0] < 0xc0 ? 0 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;

	if (!length || length > size || bytes[0] > 0xf4)
		return 0;
	*code = length == 1 ? bytes[0] : bytes[0] & 0xff >> (length + 1);
	for (size_t i = 1; i < length; i++) {
		if (bytes[i] >> 6 != 2)
			return 0;
		*code = *code << 6 | (bytes[i] & 63);
	}
	return *code < smallest[length] || *code > 0x10ffff || *code >> 11 == 0x1b ? 0 : length;
}

static bool is_control(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code | 1) == 0xffff;
}

static bool is_special(enum escaping how, uint32_t code)
{
	static const char *const specials[] = {[AS_TEXT] = "",	   [AS_LINES] = "",    [AS_QUOTED] = "\"\\",
					       [AS_JSON] = "\"\\", [AS_XML] = "<>&\"", [AS_FRAME] = ";"};

	if (how == AS_LINES && (code == '\n' || code == '\t'))
		return false;
	return is_control(code) || (code < 0x80 && strchr(specials[how], (int)code));
}

static void escape(struct out *out, enum escaping how, const uint8_t *bytes, size_t length, uint32_t code)
{
	if (!length)
		out_printf(out, how == AS_JSON ? "\\\\x%02x" : "\\x%02x", bytes[0]);
	else if (code == '\n' || code == '\t' || code == '\r')
		out_printf(out, "\\%c", code == '\n' ? 'n' : code == '\t' ? 't' : 'r');
	else if (is_control(code))
		out_printf(out, how == AS_JSON || length > 1 ? "\\u%04x" : "\\x%02x", code);
	else if (how == AS_XML)
		out_printf(out, "&#%u;", code);
	else if (how == AS_FRAME)
		out_bytes(out, ",", 1);
	else
		out_printf(out, "\\%c", (int)code);
}

static OUT_OF_LINE void escape_each(struct out *out, enum escaping how, const char *text, size_t size)
{
	const uint8_t *bytes = (const uint8_t *)text;
	size_t plain = 0;

	for (size_t at = 0, length; at < size; at += MAX(length, 1)) {
		uint32_t code = 0;

		length = character_length(bytes + at, size - at, &code);
		if (length && !is_special(how, code))
			continue;
		out_bytes(out, bytes + plain, at - plain);
		escape(out, how, bytes + at, length, code);
		plain = at + MAX(length, 1);
	}
	out_bytes(out, bytes + plain, size - plain);
}

/* Whether any byte is one that some way of escaping changes. Text that has none is the usual case. */
static ALWAYS_INLINE bool may_need_escaping(uint64_t bytes, enum escaping how)
{
	const uint64_t ones = UINT64_C(0x0101010101010101);
	uint64_t quotes = bytes ^ ones * '"', backslashes = bytes ^ ones * '\\';

	return how >= AS_XML ||
	       ((bytes - ones * ' ') | (bytes + ones) | bytes | (quotes - ones) | (backslashes - ones)) & ones << 7;
}

/* The last piece overlaps the one before it, so nothing past the text is read. */
static ALWAYS_INLINE bool copy_if_plain(char *to, enum escaping how, const char *text, size_t size)
{
	uint64_t bytes = UINT64_C(0x2020202020202020);

	for (size_t at = 0; size >= sizeof bytes && at < size; at += sizeof bytes) {
		size_t start = MIN(at, size - sizeof bytes);

		memcpy(&bytes, text + start, sizeof bytes);
		memcpy(to + start, &bytes, sizeof bytes);
		if (may_need_escaping(bytes, how))
			return false;
	}
	for (size_t at = 0; size < sizeof bytes && at < size; at++)
		bytes = bytes << 8 | (uint8_t)(to[at] = text[at]);
	return !may_need_escaping(bytes, how);
}

void out_escaped(struct out *out, enum escaping how, const char *text, size_t size)
{
	char *room = out_room(out, size);

	if (room && copy_if_plain(room, how, text, size))
		out_written(out, room + size);
	else
		escape_each(out, how, text, size);
}

void out_name(struct out *out, enum escaping how, const char *name)
{
	out_escaped(out, how, name, strlen(name));
}

void out_function(struct out *out, const char *module, const char *name)
{
	out_name(out, AS_TEXT, module);
	out_bytes(out, ":", *module != 0);
	out_name(out, AS_TEXT, name);
}

void out_json_names(struct out *out, const char *module, const char *name)
{
	out_text(out, "\"module\":\"");
	out_name(out, AS_JSON, module);
	out_text(out, "\",\"name\":\"");
	out_name(out, AS_JSON, name);
	out_text(out, "\"");
}

void out_write(struct out *out, const void *bytes, size_t size)
{
	int fd = size && !out->error ? out->descriptor(out->context) : -1;

	for (size_t at = 0; at < size && !out->error;) {
		ssize_t written = write(fd, (const char *)bytes + at, size - at);

		if (written >= 0)
			at += written;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1);
		else if (errno != EINTR)
			out->error = errno;
	}
}

void out_flush(struct out *out)
{
	if (!out->descriptor)
		return;
	out_write(out, out->text.data, out->text.size);
	out->text.size = 0;
}

void out_flush_if_full(struct out *out)
{
	if (out->text.size >= FULL)
		out_flush(out);
}

#define DIGITS_MAX 24

/* Writes them backwards from `end`, and returns the first. */
static ALWAYS_INLINE char *put_digits(char *end, uint64_t number, unsigned base)
{
	do
		*--end = "0123456789abcdef"[number % base];
	while (number /= base);
	return end;
}

static ALWAYS_INLINE size_t count_digits(uint64_t number)
{
	size_t count = 1;

	for (uint64_t limit = 10; count < 20 && number >= limit; limit *= 10)
		count++;
	return count;
}

/* Two digits at a time, right-aligned in a width of at most DIGITS_MAX. Returns the end. */
static ALWAYS_INLINE char *put_decimal(char *to, uint64_t number, size_t width, char padding)
{
	/* clang-format off */
	static const char pairs[] =
		"00010203040506070809101112131415161718192021222324252627282930313233343536373839"
		"40414243444546474849505152535455565758596061626364656667686970717273747576777879"
		"8081828384858687888990919293949596979899";
	/* clang-format on */
	size_t count = count_digits(number);
	char *end = to + MAX(count, width), *at = end;

	if (width)
		memset(to, padding, DIGITS_MAX);
	for (; number >= 100; number /= 100)
		memcpy(at -= 2, pairs + 2 * (number % 100), 2);
	if (number >= 10)
		memcpy(at - 2, pairs + 2 * number, 2);
	else
		at[-1] = (char)('0' + number);
	return end;
}

static OUT_OF_LINE void out_in_base(struct out *out, uint64_t number, unsigned base)
{
	char text[DIGITS_MAX], *end = text + sizeof text;
	const char *start = base == 16 ? put_digits(end, number, 16) : put_digits(end, number, base);

	out_bytes(out, start, end - start);
}

void out_number(struct out *out, uint64_t number, unsigned base)
{
	char *room = out_room(out, DIGITS_MAX);

	if (base != 10)
		out_in_base(out, number, base);
	else if (room)
		out_written(out, put_decimal(room, number, 0, 0));
}

void out_padded_number(struct out *out, uint64_t number, size_t width, char padding, char after)
{
	char *at = out_room(out, DIGITS_MAX + 1);

	if (!at)
		return;
	at = put_decimal(at, number, MIN(width, DIGITS_MAX), padding);
	*at++ = after;
	out_written(out, at);
}

void out_duration(struct out *out, int width, double ns)
{
	static const char units[][4] = {" ns", " us", " ms", " s"};
	char *at = out_room(out, (size_t)3 * DIGITS_MAX);
	size_t unit = 0, decimals, unit_size;
	uint64_t hundredths, shown, scale;

	if (!at)
		return;
	for (; ns >= 999.5 && unit < COUNT_OF(units) - 1; unit++)
		ns /= 1000;
	hundredths = ((int64_t)(MIN(MAX(ns, 0), 1e15) * 200) + 1) / 2;
	decimals = !unit || hundredths >= 9995 ? 0 : hundredths >= 1000 ? 1 : 2;
	shown = !decimals ? (hundredths + 50) / 100 : decimals == 1 ? (hundredths + 5) / 10 : hundredths;
	scale = decimals == 1 ? 10 : 100;
	unit_size = units[unit][2] ? 3 : 2;
	width -= (int)(unit_size + decimals + !!decimals);
	at = put_decimal(at, decimals ? shown / scale : shown, MIN(MAX(width, 0), DIGITS_MAX), ' ');
	if (decimals) {
		*at = '.';
		at = put_decimal(at + 1, shown % scale, decimals, '0');
	}
	memcpy(at, units[unit], sizeof *units);
	out_written(out, at + unit_size);
}
