#include "query/words.h"

#include <errno.h>

#include "base/file.h"
#include "query/complaint.h"

#define BLANKS " \t\r\n"
#define LIST_BYTES_MAX (4 << 20)

static bool words_list(char *block, size_t size, struct vec *words)
{
	for (char *word = block; word < block + size; word += strlen(word) + 1)
		if (!vec_append(words, &word, sizeof word))
			return false;
	return VEC_PUSH(words, char *);
}

static bool is_escape(const char *at, char quote)
{
	return at[0] == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\$`\n", at[1])));
}

bool words_split(char *text, struct vec *words)
{
	char *from = text, *to = text;

	while (*(from += strspn(from, BLANKS))) {
		char quote = 0;

		for (; *from && (quote || !strchr(BLANKS, *from)); from++) {
			if (quote ? *from == quote : *from == '\'' || *from == '"')
				quote = (char)(quote ? 0 : *from);
			else if (!is_escape(from, quote) || *++from != '\n')
				*to++ = *from;
		}
		if (quote)
			return complain("a %c quote is never closed", quote);
		from += *from != 0;
		*to++ = 0;
	}
	return words_list(text, to - text, words) || complain("out of memory");
}

/*
 * Windows saves "Unicode" text as UTF-16 with a byte-order mark. Names beyond its first 65,536 characters do not occur.
 */
static bool from_utf16(struct vec *text)
{
	const uint8_t *bytes = text->data;
	bool big = bytes[0] == 0xfe, good = true;
	struct vec narrow = {0};

	for (size_t at = 2; at + 1 < text->size; at += 2) {
		unsigned code = bytes[at + !big] << 8 | bytes[at + big];
		uint8_t three[] = {0xe0 | code >> 12, (code < 0x800 ? 0xc0 : 0x80) | (code >> 6 & 63),
				   code < 0x80 ? code : 0x80 | (code & 63)};
		size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : 3;

		good &= vec_append(&narrow, three + 3 - size, size);
	}
	vec_free(text);
	*text = narrow;
	return good && vec_grow(text, 1);
}

/* Byte-order marks, no-break spaces and zero-width spaces come along when text is pasted or files are joined. */
static void blank_invisibles(char *line)
{
	static const char *const invisibles[] = {"\xef\xbb\xbf", "\xc2\xa0", "\xe2\x80\x8b", "\t", "\f", "\x1a"};

	for (size_t i = 0; i < COUNT_OF(invisibles); i++)
		for (char *at = line; (at = strstr(at, invisibles[i]));)
			memset(at, ' ', strlen(invisibles[i]));
}

static bool add_line(struct vec *lines, char *line)
{
	char *end;

	blank_invisibles(line);
	line += strspn(line, " ");
	end = *line == '#' ? line : strstr(line, " #") ? strstr(line, " #") : line + strlen(line);
	while (end > line && end[-1] == ' ')
		end--;
	if (end - line >= 2 && (*line == '"' || *line == '\'') && end[-1] == *line) {
		line++;
		end--;
	}
	return vec_append(lines, line, end - line) && vec_grow(lines, 1);
}

bool words_read_lines(const char *path, struct vec *lines)
{
	struct vec text = {0};
	int error = file_read(path, LIST_BYTES_MAX, &text);
	bool binary;

	if (!error && (starts_with(text.data, "\xff\xfe") || starts_with(text.data, "\xfe\xff")) && !from_utf16(&text))
		error = -ENOMEM;
	binary = !error && strlen(text.data) + 1 != text.size;
	for (char *line = text.data, *next; !error && !binary && *line; line = next) {
		char *end = line + strcspn(line, "\r\n");

		next = end + (starts_with(end, "\r\n") ? 2 : *end != 0);
		*end = 0;
		error = add_line(lines, line) ? 0 : -ENOMEM;
	}
	vec_free(&text);
	if (error || binary)
		return complain("%.200s: %s", path,
				binary		  ? "not a text file"
				: error == -EFBIG ? "a list of targets may have at most 4 MB"
						  : strerror(-error));
	return true;
}
