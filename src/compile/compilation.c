#include "compile/compilation.h"

#include "base/hash_map.h"
#include "base/sparse_memory.h"
#include "query/complaint.h"

const char *lasting_name(const char *text, size_t length)
{
	static struct hash_map names;
	uint64_t *known = hash_map_put(&names, hash_bytes(HASH_SEED, text, length) | 1);
	char *copy = known && !*known ? allocate_for_good(align_up(length + 1, sizeof(uint64_t))) : NULL;

	if (copy)
		*known = (uintptr_t)memcpy(copy, text, length);
	return known && *known ? (const char *)*known : "?";
}

bool read_whole(struct compilation *compilation, const char *text, struct value *value)
{
	struct scanner *scanner = &compilation->reader.scanner;

	*scanner = (struct scanner){text, text};
	return read_expression(&compilation->reader, value) &&
	       (scan_end(scanner) || scan_fail(scanner, "expected an operator or the end"));
}

static bool is_shown(const struct column_list *list, const char *name)
{
	for (size_t i = 0; i < list->count; i += 1 + list->columns[i].member_count)
		if (strcmp(list->columns[i].name, name) == 0)
			return true;
	return false;
}

bool read_list(struct compilation *compilation, const char *text, value_adder *add)
{
	struct reader *reader = &compilation->reader;
	struct scanner *scanner = &reader->scanner;

	*scanner = (struct scanner){text, text};
	do {
		const char *start = scanner->at + strspn(scanner->at, " \t\r\n"), *end, *name;
		struct value value;

		if (!read_expression(reader, &value))
			return false;
		for (end = scanner->at; strchr(" \t\r\n", end[-1]);)
			end--;
		if (value.literal)
			return complain_at(text, start - text, "a string in quotes can only be compared");
		name = lasting_name(start, end - start);
		if (!is_shown(&compilation->list, name) && !add(compilation, name, start, value))
			return false;
	} while (scan(scanner, ","));
	return scan_end(scanner) || scan_fail(scanner, "expected an operator, a comma or the end");
}
