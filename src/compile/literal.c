/* After a backslash. It takes the escapes that `trace` prints for single bytes; before any other, it means that one. */
#include "compile/literal.h"

#include <string.h>

#include "language/question.h"

static uint8_t parse_escape(struct scanner *scanner)
{
	char byte = *scanner->at++, digits[] = "0x..";
	uint64_t value;

	if (byte == 'x' && strspn(scanner->at, "0123456789abcdefABCDEF") >= 2) {
		memcpy(digits + 2, scanner->at, 2);
		scanner->at += 2;
		return scan_integer(&(struct scanner){digits, digits}, &value) ? value : 0;
	}
	return byte == 'n' ? '\n' : byte == 'r' ? '\r' : byte == 't' ? '\t' : byte;
}

struct items {
	size_t size;
	uint16_t items[PATTERN_MAX];
};

static bool parse_literal(struct scanner *scanner, struct items *text, bool is_glob)
{
	char quote = *scanner->at++;

	for (text->size = 0; *scanner->at != quote;) {
		uint16_t item = (uint8_t)*scanner->at;

		if (!item || text->size == PATTERN_MAX)
			return scan_fail(scanner,
					 item ? "a string may have at most 256 bytes" : "the string has no end");
		scanner->at++;
		if (item == '\\' && *scanner->at)
			item = parse_escape(scanner);
		else if (is_glob && (item == '*' || item == '?'))
			item = item == '*' ? ANY_BYTES : ANY_BYTE;
		text->items[text->size++] = item;
	}
	scanner->at++;
	return true;
}

bool literal_skip(struct scanner *scanner)
{
	struct items text;

	return parse_literal(scanner, &text, false);
}

int literal_byte(const char *literal)
{
	struct items text;

	return parse_literal(&(struct scanner){literal, literal}, &text, false) && text.size == 1 ? text.items[0] : -1;
}

/* One byte more shows that the text goes on. A star at the end takes all that follows, unread. */
static uint32_t bytes_needed(const struct items *text)
{
	for (size_t i = 0; i + 1 < text->size; i++)
		if (text->items[i] == ANY_BYTES)
			return TEXT_BYTES_MAX;
	return text->size + 1;
}

const struct node *literal_match(const char *literal, bool is_glob, const struct text *text, enum moment moment)
{
	struct text_pattern *pattern = nodes_allocate(sizeof *pattern + PATTERN_MAX * sizeof *pattern->items);
	struct items parsed;

	if (!pattern || !parse_literal(&(struct scanner){literal, literal}, &parsed, is_glob))
		return node_null();
	pattern->size = parsed.size;
	pattern->needed = bytes_needed(&parsed);
	pattern->is_glob = is_glob;
	for (size_t i = 0; i < parsed.size; i++) {
		if (is_glob)
			pattern->items[i] = parsed.items[i];
		else
			((uint8_t *)pattern->items)[i] = parsed.items[i];
	}
	return node_make((struct node){OP_MATCH, .flags = text->ends_at_nul ? ENDS_AT_NUL : 0, .moment = moment,
				       .value = (uintptr_t)pattern, .a = text->address, .b = text->limit});
}
