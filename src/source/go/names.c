#include "source/go/names.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"

/* The compiler's functions that compare and hash are named after a type, whose brackets are its own. */
const char *go_type_arguments(const char *name)
{
	const char *open = strchr(name, '[');

	return open && strchr(open, ']') && !starts_with(name, "type:") && !starts_with(name, "type..") ? open : NULL;
}

const char *go_generic_name(const char *name, char room[NAME_MAX_SIZE])
{
	const char *open = go_type_arguments(name);

	if (!open)
		return name;
	snprintf(room, NAME_MAX_SIZE, "%.*s[...%s", (int)(open - name), name, strrchr(name, ']'));
	return room;
}

static size_t simplify(const char *name, bool keeps_arguments, bool loosely, char to[NAME_MAX_SIZE])
{
	size_t size = 0;
	int depth = 0;

	keeps_arguments |= !go_type_arguments(name);
	for (const char *at = name; *at && size < NAME_MAX_SIZE - 1; at++) {
		bool is_argument = (depth += *at == '[') > 0;

		depth -= *at == ']';
		if (is_argument ? !keeps_arguments : loosely && (*at == '(' || *at == '*' || *at == ')'))
			continue;
		to[size++] = *at;
		if (*at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
			to[size - 1] = (char)strtol((char[]){at[1], at[2], 0}, NULL, 16);
			at += 2;
		}
	}
	to[size] = 0;
	return size;
}

bool go_name_means(const char *written, const char *name, bool loosely)
{
	const char *arguments = go_type_arguments(written), *last = strrchr(written, '.');
	bool keeps_arguments = arguments && !starts_with(arguments, "[...]");
	char wanted[NAME_MAX_SIZE], found[NAME_MAX_SIZE];
	size_t wanted_size, found_size;

	if (!last || (!strchr(last, ']') && !strstr(name, last)))
		return false;
	wanted_size = simplify(written, keeps_arguments, loosely, wanted);
	found_size = simplify(name, keeps_arguments, loosely, found);
	if (loosely && found_size > wanted_size && found[found_size - wanted_size - 1] == '/')
		return strcmp(found + found_size - wanted_size, wanted) == 0;
	return strcmp(found, wanted) == 0;
}
