#include "cli/analysis/site_scope.h"

#include "base/util.h"
#include "source/go/scope.h"
#include "source/libc_scope.h"
#include "source/source_scope.h"

static const struct type *type_of_argument(const struct marker_argument *argument)
{
	if (argument->is_float)
		return type_named(argument->size == sizeof(float) ? "f32" : "f64");
	return type_named(argument->is_signed ? "s64" : "u64");
}

/* An argument reaches the handler widened to 64 bits, a float as its bits, and one in memory as its address. */
static const struct node *argument_node(const struct marker_argument *argument, size_t index)
{
	const struct node *given = node_leaf(OP_ARGUMENT, index, 0, MOMENT_ENTRY);

	if (!argument->memory)
		return given;
	return node_extend(node_load(given, argument->size, MOMENT_ENTRY), 8 * argument->size, argument->is_signed);
}

static const struct scope *marker_scope(const struct match *match)
{
	struct scope *scope = nodes_allocate(sizeof *scope + MARKER_ARGS_MAX * sizeof(struct variable));
	struct variable *arguments = (struct variable *)(scope + 1);
	struct marker_note note;
	struct marker marker;

	if (!scope)
		return NULL;
	match_note(match, &note);
	marker_prepare(match->module, &note, &marker);
	for (size_t i = 0; i < marker.count; i++) {
		arguments[i].type = type_of_argument(&marker.arguments[i]);
		if (!marker.arguments[i].is_unreadable)
			arguments[i].location =
				location_of_value(argument_node(&marker.arguments[i], i), sizeof(uint64_t));
	}
	*scope = (struct scope){marker.count, arguments};
	return scope;
}

static const struct scope *dwarf_scope(const struct found_site *site)
{
	const struct match *match = &site->match;

	if (match_is_go(&site->match))
		return go_scope(match->module, match->address,
				site->role == ROLE_ENTRY && !match->entry ? ROLE_INSTRUCTION : site->role,
				site_inlined_name(site));
	if (site->die_offset)
		return source_scope(match->module, match->address, site->role, site->die_offset);
	return match->module
		       ? source_scope(match->module, match->address, match->entry ? ROLE_ENTRY : ROLE_INSTRUCTION, 0)
		       : NULL;
}

/* The headers give the parameters. DWARF is opened only if some other name is asked for. */
struct libc_site {
	struct scope scope;
	struct found_site site;
};

static bool find_beside_headers(const struct scope *scope, const char *name, struct variable *found)
{
	static const char *const built_in[] = {"pid", "thread", "caller", "NULL", "nullptr", "true", "false"};
	const struct scope *of_dwarf;

	for (size_t i = 0; i < COUNT_OF(built_in); i++)
		if (strcmp(name, built_in[i]) == 0)
			return false;
	for (size_t i = 0; i < scope->parameter_count; i++)
		if (strcmp(name, scope->parameters[i].name ?: "") == 0)
			return false;
	of_dwarf = dwarf_scope(&((const struct libc_site *)scope)->site);
	for (size_t i = 0; of_dwarf && i < of_dwarf->parameter_count; i++) {
		if (strcmp(name, of_dwarf->parameters[i].name ?: "") == 0) {
			*found = of_dwarf->parameters[i];
			return true;
		}
	}
	return of_dwarf && of_dwarf->find(of_dwarf, name, found);
}

static const struct scope *with_dwarf_names(const struct scope *of_headers, const struct found_site *site)
{
	struct libc_site *both = nodes_allocate(sizeof *both);

	if (!both)
		return of_headers;
	*both = (struct libc_site){*of_headers, *site};
	both->scope.find = find_beside_headers;
	return &both->scope;
}

const struct scope *find_site_scope(const struct found_site *site)
{
	const struct match *match = &site->match;
	const struct scope *of_libc;
	bool lasting;

	if (match->note)
		return marker_scope(match);
	of_libc = match->entry && site->role == ROLE_ENTRY ? libc_scope(match->module, match_name(match, &lasting))
							   : NULL;
	return of_libc ? with_dwarf_names(of_libc, site) : dwarf_scope(site);
}

const char *marker_doubt(const struct match *match)
{
	struct marker_note note;
	struct marker marker;

	match_note(match, &note);
	marker_prepare(match->module, &note, &marker);
	for (size_t i = 0; i < marker.count; i++)
		if (marker.arguments[i].lacks_symbol)
			return "an argument is missing, since the file has lost the label that says where it lies, as "
			       "linkers do to a float constant's, or has several of that name; "
			       "compile with -DSTAP_SDT_ARG_CONSTRAINT=nr";
	return NULL;
}
