#include "report/out.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"

#define FULL 60000

void out_bytes(struct out *out, const void *bytes, size_t size)
{
	if (!vec_append(&out->text, bytes, size) && !out->error)
		out->error = ENOMEM;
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
	static const char *const specials[] = {
		[AS_TEXT] = "", [AS_QUOTED] = "\"\\", [AS_JSON] = "\"\\", [AS_XML] = "<>&\"", [AS_FRAME] = ";"};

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

void out_escaped(struct out *out, enum escaping how, const char *text, size_t size)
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
	out_printf(out, "\"module\":\"");
	out_name(out, AS_JSON, module);
	out_printf(out, "\",\"name\":\"");
	out_name(out, AS_JSON, name);
	out_printf(out, "\"");
}

/* In integers, since the program's locale may have a decimal comma. */
void out_duration(struct out *out, int width, double ns)
{
	static const char *const units[] = {"ns", "us", "ms", "s"};
	size_t unit = 0;
	unsigned long hundredths;
	char text[40];

	for (; ns >= 999.5 && unit < COUNT_OF(units) - 1; unit++)
		ns /= 1000;
	hundredths = (unsigned long)(MIN(MAX(ns, 0), 1e15) * 100 + 0.5);
	if (!unit || hundredths >= 9995)
		snprintf(text, sizeof text, "%lu %s", (hundredths + 50) / 100, units[unit]);
	else if (hundredths >= 1000)
		snprintf(text, sizeof text, "%lu.%lu %s", (hundredths + 5) / 100, (hundredths + 5) / 10 % 10,
			 units[unit]);
	else
		snprintf(text, sizeof text, "%lu.%02lu %s", hundredths / 100, hundredths % 100, units[unit]);
	out_printf(out, "%*s", width, text);
}

void out_write(struct out *out, const void *bytes, size_t size)
{
	int fd = size && !out->error ? out->descriptor() : -1;

	for (size_t at = 0; at < size && !out->error;) {
		ssize_t written = (out->in_program ? write_quietly : write)(fd, (const char *)bytes + at, size - at);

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
	out_write(out, out->text.data, out->text.size);
	out->text.size = 0;
}

void out_flush_if_full(struct out *out)
{
	if (out->text.size >= FULL && out->descriptor)
		out_flush(out);
}
