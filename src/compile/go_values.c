#include "compile/go_values.h"

#include <stdio.h>

#include "base/util.h"
#include "language/go_types.h"

const struct type *type_at_site(const struct asked_site *site, const struct type *type)
{
	return site && site->convention && type == type_named("str") ? go_type_named("string") : type;
}

/* What a spec skips is one word. */
static void place_spec(const struct asked_site *site, struct variable parameters[FIELDS_MAX], struct variable *result)
{
	const struct spec *spec = site->spec;
	size_t count = 0;

	for (const struct field *field = spec->fields; field < spec->fields + spec->count; field++)
		if (field->position)
			parameters[count++] = (struct variable){field->name, field->type->kind == TYPE_VOID
										     ? &untyped_type
										     : type_at_site(site, field->type)};
	*result = (struct variable){NULL, type_at_site(site, spec->fields[RESULT].type)};
	site->convention->place(site->convention, parameters, count, result);
}

struct value go_positional_value(struct asked_site *site, const struct field *field)
{
	struct variable parameters[FIELDS_MAX], result;
	size_t index = field->position - 1;

	if (!site->has_own_layout) {
		place_spec(site, parameters, &result);
		return value_of_variable(&parameters[index], MOMENT_ENTRY);
	}
	if (index >= scope_of(site)->parameter_count)
		return (struct value){field->type};
	return value_of_variable(&scope_of(site)->parameters[index], MOMENT_ENTRY);
}

static bool starts_in(const struct variable *parameter, const struct piece *place)
{
	const struct piece *first = parameter->location.pieces;

	return parameter->location.count && !first->in_memory && first->node->operation == OP_GO_REGISTER &&
	       place->node->operation == OP_GO_REGISTER && first->node->value == place->node->value;
}

struct value go_argument_value(struct asked_site *site, unsigned number, bool wants_type)
{
	struct value word = site->convention->argument(site->convention, number, false);
	const struct scope *scope = wants_type && word.location.count ? scope_of(site) : NULL;

	for (size_t i = 0; scope && i < scope->parameter_count; i++) {
		struct value value = value_of_variable(&scope->parameters[i], MOMENT_ENTRY);

		if (starts_in(&scope->parameters[i], word.location.pieces) &&
		    (value.type->text_form || (value_is_scalar(&value) && value.type->kind != TYPE_ARRAY)))
			return value;
	}
	return wants_type ? site->convention->argument(site->convention, number, true) : word;
}

static struct value all_results(struct asked_site *site)
{
	struct variable parameters[FIELDS_MAX], result;
	struct value value;

	if (site->spec->fields[RESULT].type != &untyped_type)
		place_spec(site, parameters, &result);
	else if (scope_of(site)->result)
		result = *scope_of(site)->result;
	else
		return site->convention->first_result(site->convention);
	value = value_of_variable(&result, MOMENT_RETURN);
	value.is_callers = false;
	return value;
}

static struct value result_at(const struct value *results, size_t index)
{
	if (results->type->passing != PASS_EACH_MEMBER)
		return *results;
	return index < results->type->count ? value_member(results, &results->type->members[index], MOMENT_RETURN)
					    : (struct value){type_named("void")};
}

struct value go_results_value(struct asked_site *site)
{
	struct value results = all_results(site);

	return results.type->count > 1 ? results : result_at(&results, 0);
}

bool go_find_result(struct asked_site *site, const char *name, struct value *found)
{
	bool is_first = strcmp(name, "retval") == 0;
	struct value results;

	if (!site->convention || site->is_inside || (is_first && site->spec->fields[RESULT].is_buffer))
		return false;
	results = all_results(site);
	if (is_first)
		*found = result_at(&results, 0);
	for (size_t i = 0; !is_first && results.type->passing == PASS_EACH_MEMBER && i < results.type->count; i++) {
		char numbered[NAME_SIZE];

		snprintf(numbered, sizeof numbered, "r%zu", i);
		if (strcmp(name, numbered) == 0 || strcmp(name, results.type->members[i].name) == 0) {
			*found = result_at(&results, i);
			return true;
		}
	}
	return is_first;
}
