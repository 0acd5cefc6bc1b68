#include "formats/aliases.h"

#include "base/util.h"

static const char *next_line(const char *line)
{
	line = strchrnul(line, '\n');
	return line + !!*line;
}

void aliases_json(struct out *out, const char *aliases)
{
	bool has_any = false;

	for (const char *alias = aliases; alias && *alias; alias = next_line(alias)) {
		out_printf(out, has_any ? ",\"" : ",\"aliases\":[\"");
		out_escaped(out, AS_JSON, alias, strcspn(alias, "\n"));
		out_printf(out, "\"");
		has_any = true;
	}
	if (has_any)
		out_printf(out, "]");
}

static bool is_large_file_name(const char *alias, const char *name)
{
	return starts_with(alias, name) && starts_with(alias + strlen(name), "64\n");
}

bool has_aliases_for_text(const char *aliases, const char *name)
{
	for (const char *alias = aliases; alias && *alias; alias = next_line(alias))
		if (!is_large_file_name(alias, name))
			return true;
	return false;
}

void aliases_text(struct out *out, const char *aliases, const char *name)
{
	const char *comma = "";

	for (const char *alias = aliases; alias && *alias; alias = next_line(alias)) {
		if (is_large_file_name(alias, name))
			continue;
		out_printf(out, "%s", comma);
		out_escaped(out, AS_TEXT, alias, strcspn(alias, "\n"));
		comma = ", ";
	}
}

void aliases_after_name(struct out *out, const char *aliases, const char *name)
{
	if (!has_aliases_for_text(aliases, name))
		return;
	out_text(out, " (also ");
	aliases_text(out, aliases, name);
	out_text(out, ")");
}
