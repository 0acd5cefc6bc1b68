#include "report/views/list.h"

#include <inttypes.h>

#include "report/tables/table.h"

#define INDENT "                        "

static const char *method_name(const struct listed_function *function)
{
	return function->method == PROBE_METHOD_TRAP ? "trap" : "branch";
}

static const char *returns_name(const struct listed_function *function)
{
	if (function->no_returns)
		return "refused";
	return function->returns == RETURNS_AT_EXITS ? "exits" : "trampoline";
}

static void print_text(struct reporter *reporter, const struct row *row)
{
	const struct listed_function *function = &reporter->catalog->functions[row->function];

	out_printf(&reporter->out, "%#12" PRIx64 "  %-6s", function->address, method_name(function));
}

static void print_lines(struct out *out, const char *lines, const char *before, const char *between, const char *after)
{
	for (const char *line = lines; *line; line += strcspn(line, "\n") + 1) {
		out_printf(out, "%s%s", line == lines ? "" : between, before);
		out_escaped(out, AS_JSON, line, strcspn(line, "\n"));
		out_printf(out, "%s", after);
	}
}

static void print_string_json(struct out *out, const char *key, const char *text)
{
	out_printf(out, ",\"%s\":\"", key);
	out_name(out, AS_JSON, text);
	out_printf(out, "\"");
}

static void print_source_json(struct out *out, const struct listed_function *function)
{
	if (function->prototype)
		print_string_json(out, "prototype", function->prototype);
	if (function->file) {
		print_string_json(out, "file", function->file);
		out_printf(out, ",\"line\":%u", function->line);
	}
	if (function->names) {
		out_printf(out, ",\"names\":[");
		print_lines(out, function->names, "\"", ",", "\"");
		out_printf(out, "]");
	}
}

static void print_json(struct reporter *reporter, const struct row *row)
{
	const struct listed_function *function = &reporter->catalog->functions[row->function];
	struct out *out = &reporter->out;

	out_printf(out, ",\"method\":\"%s\"", method_name(function));
	if (function->returns || function->no_returns)
		print_string_json(out, "returns", returns_name(function));
	if (function->no_returns)
		print_string_json(out, "returns_reason", function->no_returns);
	print_source_json(out, function);
	if (!function->detour)
		return;
	out_printf(out, ",\"displaced\":[");
	print_lines(out, function->displaced, "\"", ",", "\"");
	out_printf(out, "],\"detour\":[");
	print_lines(out, function->detour, "\"", ",", "\"");
	out_printf(out, "]");
}

static void print_source(struct out *out, const struct listed_function *function)
{
	if (function->prototype || function->file) {
		out_printf(out, INDENT);
		out_name(out, AS_TEXT, function->prototype ? function->prototype : "");
		if (function->file) {
			out_printf(out, function->prototype ? " at " : "at ");
			out_name(out, AS_TEXT, function->file);
			out_printf(out, ":%u", function->line);
		}
		out_printf(out, "\n");
	}
	if (function->names) {
		out_printf(out, INDENT "names: ");
		print_lines(out, function->names, "", ", ", "");
		out_printf(out, "\n");
	}
}

static void print_details(struct reporter *reporter, const struct row *row)
{
	const struct listed_function *function = &reporter->catalog->functions[row->function];

	print_source(&reporter->out, function);
	if (function->no_returns)
		out_printf(&reporter->out, INDENT "returns: refused, since %s\n", function->no_returns);
	else if (function->returns == RETURNS_AT_EXITS)
		out_printf(&reporter->out, INDENT "returns: at its exits\n");
	if (!function->detour)
		return;
	out_printf(&reporter->out, "    displaced:\n");
	print_lines(&reporter->out, function->displaced, "      ", "", "\n");
	out_printf(&reporter->out, "    detour:\n");
	print_lines(&reporter->out, function->detour, "      ", "", "\n");
}

static void print(struct reporter *reporter, const struct hash_map *totals)
{
	static const struct columns columns = {
		.heading = "     address  method",
		.shows_uncalled = true,
		.print_text = print_text,
		.print_json = print_json,
		.print_below_row = print_details,
	};

	table_print(reporter, &columns, totals);
}

const struct view list_view = {.print = print, .is_table = true};
