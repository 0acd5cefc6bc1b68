#include "cli/analysis/listing.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/analysis/site_scope.h"
#include "core/resolve/return_safety.h"
#include "formats/writer.h"
#include "source/go/scope.h"
#include "source/prototype.h"

#define LINE_BYTES 200

static bool is_literal(const uint16_t *literals, size_t offset)
{
	for (size_t i = 0; literals && i < DETOUR_LITERALS && literals[i]; i++)
		if (literals[i] == offset)
			return true;
	return false;
}

static const char *lines_of(struct catalog *catalog, struct code_view code, const uint16_t *literals)
{
	struct out lines = {0};
	const char *text;

	for (size_t at = 0, length; at < code.size; at += length) {
		struct code_view rest = {code.bytes + at, code.size - at, code.address + at};
		char line[LINE_BYTES];
		uint64_t word;

		length = sizeof word;
		if (is_literal(literals, at) && rest.size >= sizeof word) {
			memcpy(&word, rest.bytes, sizeof word);
			snprintf(line, sizeof line, ".quad 0x%" PRIx64, word);
		} else {
			length = arch_disassemble(rest, line, sizeof line);
		}
		out_printf(&lines, "0x%" PRIxPTR ": %s\n", rest.address, line);
	}
	out_bytes(&lines, "", 1);
	text = lines.error ? "" : catalog_string(catalog, lines.text.data);
	vec_free(&lines.text);
	return text;
}

void note_site_code(struct catalog *catalog, uint32_t function, const struct site_code *code)
{
	struct listed_function *listed = &catalog->functions[function];
	struct code_view displaced = {code->displaced, MIN(code->displaced_size, sizeof code->displaced),
				      code->address};
	struct code_view detour = {code->detour, MIN(code->detour_size, sizeof code->detour), code->detour_address};

	listed->displaced = lines_of(catalog, displaced, NULL);
	listed->detour = lines_of(catalog, detour, code->literals);
}

static bool has_value(const struct variable *variable)
{
	for (size_t i = 0; i < variable->location.count; i++)
		if (variable->location.pieces[i].node != node_null() || variable->location.pieces[i].pointee)
			return true;
	return false;
}

static void add_name(struct out *lines, const struct variable *variable, const char *name)
{
	const char *text = lines->text.data;

	if (!name || !*name || strchr(name, '\n') || !has_value(variable))
		return;
	for (size_t at = 0, length; at < lines->text.size; at += length + 1) {
		length = strcspn(text + at, "\n");
		if (length == strlen(name) && starts_with(text + at, name))
			return;
	}
	out_printf(lines, "%s\n", name);
}

/* A name can be used if any copy of the function has its value. */
static void add_names(struct catalog *catalog, struct listed_function *listed, const struct scope *scope)
{
	struct vec others = {0};
	struct out lines = {0};
	struct variable other;

	out_printf(&lines, "%s", listed->names ? listed->names : "");
	for (size_t i = 0; i < scope->parameter_count; i++)
		add_name(&lines, &scope->parameters[i], scope->parameters[i].name);
	if (scope->list_names)
		scope->list_names(scope, false, &others);
	VEC_EACH(&others, const char *, name)
		if (scope->find(scope, *name, &other))
			add_name(&lines, &other, *name);
	out_bytes(&lines, "", 1);
	if (!lines.error && lines.text.size > 1)
		STORE(listed->names, catalog_string(catalog, lines.text.data));
	vec_free(&lines.text);
	vec_free(&others);
}

void note_site_source(struct catalog *catalog, const struct found_site *site)
{
	struct listed_function *listed = &catalog->functions[site->function];
	struct function_description description;
	const struct scope *scope;

	if (!site->match.module || site->match.note || site->match.refusal.why)
		return;
	if (!listed->file && !listed->prototype) {
		if (match_is_go(&site->match))
			go_describe_function(site->match.module, site->match.address, site_inlined_name(site),
					     &description);
		else
			describe_function(site->match.module, site->match.address, site->die_offset, &description);
		listed->line = description.line;
		STORE(listed->file, description.file ? catalog_string(catalog, description.file) : NULL);
		STORE(listed->prototype,
		      *description.prototype ? catalog_string(catalog, description.prototype) : NULL);
	}
	scope = find_site_scope(site);
	if (scope)
		add_names(catalog, listed, scope);
	nodes_forget();
}

void note_site_returns(struct catalog *catalog, const struct found_site *site, enum exit_need everywhere)
{
	struct listed_function *listed = &catalog->functions[site->function];
	struct match match = site->match;

	if (!match.entry || match.note || match.refusal.why || site->row.line || site->role == ROLE_INLINED_ENTRY)
		return;
	return_safety_preview(&match, everywhere);
	if (match.refusal.why)
		STORE(listed->no_returns, match.refusal.why);
	else if (listed->returns != RETURNS_AT_EXITS)
		listed->returns = match.exit_need ? RETURNS_AT_EXITS : RETURNS_BY_STUB;
}
