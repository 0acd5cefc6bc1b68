#include "cli/common/screen.h"

#include <stdlib.h>

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define DOWN_IN_COLUMN "\v" /* it scrolls, as a newline does */
#define CUT_MARK "..."
#define FOLD_INDENT 8
#define COLUMNS_MIN 16
#define ROWS_AROUND 2	     /* the cursor's, and the one after the last line */
#define FIRST_WIDE_BYTE 0xe1 /* in UTF-8, of the first characters that may take two columns */

bool screen_size(int fd, struct winsize *size)
{
	const char *terminal = getenv("TERM");

	if (ioctl(fd, TIOCGWINSZ, size) || (terminal && strcmp(terminal, "dumb") == 0))
		return false;
	size->ws_col = size->ws_col ? MAX(size->ws_col, COLUMNS_MIN) : 80;
	size->ws_row = size->ws_row ? MAX(size->ws_row, ROWS_AROUND + 2) : 24;
	return true;
}

/* How many bytes surely fit into so many columns. Reports are valid UTF-8, with no control characters. */
static size_t bytes_that_fit(const char *line, size_t size, unsigned columns)
{
	unsigned used = 0;
	size_t at = 0;

	for (; at < size; at++) {
		uint8_t byte = line[at];

		used += ((byte & 0xc0) != 0x80) + (byte >= FIRST_WIDE_BYTE);
		if (used > columns)
			break;
	}
	return at;
}

static size_t line_size(const struct vec *text, size_t at)
{
	const char *line = (const char *)text->data + at, *end = memchr(line, '\n', text->size - at);

	return end ? (size_t)(end - line) : text->size - at;
}

static void put_cut(struct out *out, const char *line, size_t size, unsigned columns)
{
	bool fits = bytes_that_fit(line, size, columns) == size;

	out_bytes(out, line, fits ? size : bytes_that_fit(line, size, columns - strlen(CUT_MARK)));
	out_text(out, fits ? "\n" : CUT_MARK "\n");
}

void screen_draw_live(struct out *out, const struct vec *text, struct winsize size)
{
	size_t count = 0, shown;

	for (size_t at = 0; at < text->size; at += line_size(text, at) + 1)
		count++;
	shown = MIN(count, (size_t)size.ws_row - ROWS_AROUND);
	out_text(out, SCREEN_ERASE_BELOW);
	for (size_t i = 0; i <= shown; i++)
		out_text(out, DOWN_IN_COLUMN);
	out_printf(out, "\033[%zuA" SAVE_CURSOR "\n", shown + 1);
	for (size_t i = 0, at = 0; i < shown - (shown < count); i++, at += line_size(text, at) + 1)
		put_cut(out, (const char *)text->data + at, line_size(text, at), size.ws_col);
	if (shown < count)
		out_text(out, CUT_MARK "\n");
	out_text(out, RESTORE_CURSOR);
}

/* Breaks at a blank, if that leaves at least half a line. */
static void put_folded(struct out *out, const char *line, size_t size, unsigned columns)
{
	for (unsigned indent = 0;; indent = FOLD_INDENT) {
		size_t taken = bytes_that_fit(line, size, columns - indent);
		const char *blank = taken < size ? memrchr(line + taken / 2, ' ', taken - taken / 2 + 1) : NULL;

		taken = blank ? (size_t)(blank - line) : taken;
		out_printf(out, "%*s%.*s\n", (int)indent, "", (int)taken, line);
		line += taken + !!blank;
		size -= taken + !!blank;
		if (!size)
			return;
	}
}

void screen_print(struct out *out, const struct vec *text, struct winsize size)
{
	for (size_t at = 0; at < text->size; at += line_size(text, at) + 1) {
		put_folded(out, (const char *)text->data + at, line_size(text, at), size.ws_col);
		out_flush_if_full(out);
	}
}
