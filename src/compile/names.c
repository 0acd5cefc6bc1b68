#include "compile/names.h"

#include <probe.h>
#include <stdio.h>
#include <string.h>

#include "compile/go_values.h"
#include "language/operators.h"
#include "query/scanner.h"
#include "query/spec_parser.h"

static bool takes_integer_register(const struct variable *parameter)
{
	return parameter->type->kind != TYPE_FLOAT;
}

static bool is_in_argument(const struct variable *parameter, unsigned number)
{
	const struct piece *piece = parameter->location.pieces;
	const struct node *place = node_offset(node_leaf(OP_STACK_ARGUMENTS, 0, 0, MOMENT_ENTRY),
					       8 * ((int64_t)number - PROBE_REGISTER_ARGS));

	if (parameter->location.count != 1)
		return false;
	if (!piece->in_memory)
		return piece->node->operation == OP_ARGUMENT && piece->node->value == number;
	if (piece->node->operation != place->operation || number < PROBE_REGISTER_ARGS)
		return false;
	return !place->a ||
	       (piece->node->a->operation == OP_STACK_ARGUMENTS && piece->node->b->value == place->b->value);
}

static bool fits_register(const struct type *type)
{
	return type->kind >= TYPE_INTEGER && type->kind <= TYPE_POINTER && type->kind != TYPE_FLOAT;
}

/* The source's own parameter that a call would pass so. Past a struct, that cannot be told. */
static struct value moved_argument(struct asked_site *site, unsigned number, bool is_float)
{
	const struct scope *scope = scope_of(site);

	for (size_t i = 0; i < scope->parameter_count && scope->parameters[i].type->kind != TYPE_STRUCT; i++) {
		const struct variable *parameter = &scope->parameters[i];

		if (takes_integer_register(parameter) != is_float && !number--)
			return (struct value){parameter->type->kind == TYPE_REFERENCE ? type_named("ptr")
										      : parameter->type,
					      parameter->location, .is_callers = true};
	}
	return (struct value){&untyped_type};
}

static bool marker_argument(struct asked_site *site, unsigned number, struct value *found, char why[WHY_SIZE])
{
	const struct scope *scope = scope_of(site);

	if (number < scope->parameter_count)
		*found = value_of_variable(&scope->parameters[number], MOMENT_ENTRY);
	else if (why)
		snprintf(why, WHY_SIZE, "the marker has %zu argument%s, so there is no arg%u", scope->parameter_count,
			 scope->parameter_count == 1 ? "" : "s", number);
	return number < scope->parameter_count;
}

/* With `wants_type`, it gets the type of the parameter that lies there. */
static bool find_argument(struct asked_site *site, unsigned number, bool wants_type, struct value *found,
			  char why[WHY_SIZE])
{
	const struct scope *scope = wants_type ? scope_of(site) : NULL;

	if (site->is_marker)
		return marker_argument(site, number, found, why);
	if (site->convention && !site->has_own_layout) {
		*found = go_argument_value(site, number, wants_type);
		return true;
	}
	*found = site->has_own_layout ? moved_argument(site, number, false)
				      : value_computed(&untyped_type, node_leaf(OP_ARGUMENT, number, 0, MOMENT_ENTRY));
	for (size_t i = 0; scope && !site->has_own_layout && i < scope->parameter_count; i++)
		if (is_in_argument(&scope->parameters[i], number) &&
		    fits_register(type_complete(scope->parameters[i].type)))
			found->type = scope->parameters[i].type;
	found->has_loose_sign = true;
	return true;
}

static struct value result_value(struct asked_site *site)
{
	const struct type *type = site->spec->fields[RESULT].type;
	const struct variable *result = type == &untyped_type ? scope_of(site)->result : NULL;
	struct value value = value_computed(type, node_leaf(OP_RESULT, 0, 0, MOMENT_RETURN));

	if (result)
		value = value_of_variable(result, MOMENT_RETURN);
	else if (type->kind == TYPE_FLOAT)
		value = value_computed(type, node_leaf(OP_FLOAT_ARGUMENT, 0, type->size, MOMENT_RETURN));
	value.is_callers = false;
	value.has_loose_sign = result;
	return value;
}

/* NOLINTBEGIN(misc-no-recursion): a field refers only to earlier ones */
static bool plain_field_value(struct asked_site *site, size_t index, enum moment moment, struct value *found,
			      char why[WHY_SIZE]);

static bool field_base(struct asked_site *site, const struct field *field, enum moment moment, struct value *base,
		       char why[WHY_SIZE])
{
	if (site->is_marker && field->position)
		return marker_argument(site, field->position - 1, base, why);
	switch (field->origin) {
	case FROM_ARGUMENT:
		return find_argument(site, field->index, field->type == &untyped_type, base, why);
	case FROM_FLOAT_ARGUMENT:
		*base = site->has_own_layout ? moved_argument(site, field->index, true)
					     : value_computed(field->type, node_leaf(OP_FLOAT_ARGUMENT, field->index,
										     field->type->size, MOMENT_ENTRY));
		return true;
	case FROM_REGISTER:
		*base = value_computed(&untyped_type, node_leaf(OP_REGISTER, field->index, 0, MOMENT_ENTRY));
		return true;
	case FROM_FIELD:
		return plain_field_value(site, field->index, moment, base, why);
	default:
		*base = site->convention ? go_results_value(site) : result_value(site);
		return true;
	}
}

/* A length below 0, as from a read() that failed, is none. */
static const struct node *length_of(const struct value *count, enum moment moment)
{
	const struct node *number = value_read(count, moment), *zero = node_constant(0);

	if (count->type->kind == TYPE_UNTYPED)
		number = node_select(node_binary(OP_SHIFT_RIGHT, number, node_constant(32), 0), number,
				     node_extend(number, 32, true));
	return node_select(node_binary(OP_LESS, number, zero, count->type->is_signed ? A_IS_SIGNED : 0), zero, number);
}

/* An integer that is read as a float gives its bits. */
static struct value with_type(const struct value *base, const struct type *type, enum moment moment)
{
	if (type == &untyped_type || (base->type->kind == TYPE_FLOAT && type->kind == TYPE_FLOAT))
		return *base;
	if (type->kind == TYPE_STRUCT)
		return value_as_struct(base, type, moment);
	return value_computed(type, value_read(base, moment));
}

static bool plain_field_value(struct asked_site *site, size_t index, enum moment moment, struct value *found,
			      char why[WHY_SIZE])
{
	const struct field *field = &site->spec->fields[index];
	const struct type *type = type_at_site(site, field->type);

	if (site->spec->has_go_types && !site->convention) {
		if (why)
			snprintf(why, WHY_SIZE, "the spec has Go's types, and this is no Go code");
		return false;
	}
	if (site->convention && field->position) {
		*found = go_positional_value(site, field);
		return true;
	}
	if (!field_base(site, field, moment, found, why))
		return false;
	for (size_t hop = 0; hop < field->hops; hop++)
		*found = (struct value){hop + 1 < field->hops ? &untyped_type : type,
					location_in_memory(node_offset(value_read(found, moment), field->offsets[hop])),
					.is_callers = moment != MOMENT_RETURN};
	if (!field->hops && index != RESULT)
		*found = with_type(found, type, moment);
	return true;
}
/* NOLINTEND(misc-no-recursion) */

/* `moment` is when the memory on the way to it is read. */
static bool field_value_at(struct asked_site *site, size_t index, enum moment moment, struct value *found,
			   char why[WHY_SIZE])
{
	const struct field *field = &site->spec->fields[index];
	struct value count;

	if (!plain_field_value(site, index, moment, found, why))
		return false;
	if (field->is_buffer && field->length_field >= 0 &&
	    !plain_field_value(site, field->length_field, moment, &count, why))
		return false;
	if (field->is_buffer)
		found->length = field->length_field < 0 ? node_constant(field->length) : length_of(&count, moment);
	return true;
}

bool field_value(struct asked_site *site, size_t index, struct value *found, char why[WHY_SIZE])
{
	return field_value_at(site, index, MOMENT_ENTRY, found, why);
}

struct value parameter_value(struct asked_site *site, size_t index)
{
	const struct scope *scope = scope_of(site);
	const struct variable *parameter = &scope->parameters[index];
	struct value value = value_of_variable(parameter, MOMENT_ENTRY), count;

	if (parameter->extent == EXTENT_CONSTANT) {
		value.length = node_constant(parameter->extent_value);
	} else if (parameter->extent != EXTENT_UNKNOWN) {
		count = parameter->extent == EXTENT_RESULT
				? result_value(site)
				: value_of_variable(&scope->parameters[parameter->extent_value], MOMENT_ENTRY);
		value.length = length_of(&count, MOMENT_ENTRY);
	}
	return value;
}

static bool find_in_spec(struct asked_site *site, const char *name, size_t *index)
{
	for (*index = 0; *index < site->spec->count; ++*index)
		if (strcmp(site->spec->fields[*index].name, name) == 0 && strcmp(name, "_") != 0)
			return true;
	*index = RESULT;
	return strcmp(name, "retval") == 0;
}

static bool find_fixed_name(const char *name, struct value *found)
{
	if (strcmp(name, "duration") == 0 || strcmp(name, "duration_ns") == 0)
		*found = value_computed(type_named("s64"), node_leaf(OP_DURATION, 0, 0, MOMENT_RETURN));
	else if (strcmp(name, "errno") == 0)
		*found = value_computed(type_named("s64"), node_leaf(OP_ERRNO, 0, 0, MOMENT_RETURN));
	else if (strcmp(name, "tid") == 0)
		*found = value_computed(type_named("s64"), node_leaf(OP_TID, 0, 0, MOMENT_ANY));
	else if (errno_number(name))
		*found = integer_value(errno_number(name));
	else
		return false;
	return true;
}

static struct value caller_value(const struct asked_site *site)
{
	const struct node *return_address =
		node_leaf(site->is_inside ? OP_INNER_CALLER : OP_CALLER, site->is_inlined, 0, MOMENT_ENTRY);

	return value_computed(type_named("str"), node_unary(OP_FUNCTION_NAME, node_offset(return_address, -1)));
}

static bool find_yielding_name(const struct asked_site *site, const char *name, struct value *found)
{
	if (strcmp(name, "pid") == 0)
		*found = value_computed(type_named("s64"), node_leaf(OP_PID, 0, 0, MOMENT_ANY));
	else if (strcmp(name, "thread") == 0)
		*found = value_computed(type_named("str"), node_leaf(OP_THREAD_NAME, 0, 0, MOMENT_ENTRY));
	else if (strcmp(name, "caller") == 0)
		*found = caller_value(site);
	else if ((site->convention && strcmp(name, "nil") == 0) || strcmp(name, "NULL") == 0 ||
		 strcmp(name, "nullptr") == 0 || strcmp(name, "false") == 0 || strcmp(name, "true") == 0)
		*found = integer_value(*name == 't');
	else
		return false;
	return true;
}

static bool find_in_scope(struct asked_site *site, const char *name, enum moment moment, struct value *found)
{
	const struct scope *scope = scope_of(site);
	struct variable variable = {0};
	bool is_known = scope->find && scope->find(scope, name, &variable);

	if (is_known && !variable.is_global) {
		*found = value_of_variable(&variable, moment);
		return true;
	}
	for (size_t i = 0; i < scope->parameter_count; i++) {
		if (scope->parameters[i].name && strcmp(scope->parameters[i].name, name) == 0) {
			*found = parameter_value(site, i);
			return true;
		}
	}
	if (go_find_result(site, name, found) || find_yielding_name(site, name, found))
		return true;
	if (is_known)
		*found = value_of_variable(&variable, moment);
	return is_known;
}

void list_name(char why[WHY_SIZE], const char *name)
{
	size_t used = strlen(why);
	const char *separator = why[used - 1] == ' ' ? "" : ", ";

	if (used + strlen(name) < WHY_SIZE / 2)
		snprintf(why + used, WHY_SIZE - used, "%s%s", separator, name);
	else if (why[used - 1] != '.')
		snprintf(why + used, WHY_SIZE - used, "%s...", separator);
}

static void list_names(struct asked_site *site, char why[WHY_SIZE])
{
	const struct scope *scope = scope_of(site);
	struct vec others = {0};

	for (size_t i = 0; i < site->spec->count; i++)
		if (!site->spec->fields[i].hidden)
			list_name(why, site->spec->fields[i].name);
	for (size_t i = 0; i < scope->parameter_count; i++)
		if (scope->parameters[i].name)
			list_name(why, scope->parameters[i].name);
	if (scope->list_names)
		scope->list_names(scope, true, &others);
	VEC_EACH(&others, const char *, name)
		list_name(why, *name);
	vec_free(&others);
	snprintf(why + strlen(why), WHY_SIZE - strlen(why),
		 "%sarg0 to arg31, retval, errno, duration, pid, tid, thread and caller%s",
		 why[strlen(why) - 1] == ' ' ? "" : ", ",
		 site->scope ? "" : "; source names need debug information (-g)");
}

bool find_name(struct asked_site *site, const char *name, enum moment moment, struct value *found, char why[WHY_SIZE])
{
	bool is_known;
	size_t index;

	if (find_in_spec(site, name, &index))
		return (index == RESULT && go_find_result(site, name, found)) ||
		       field_value_at(site, index, moment, found, why);
	if (argument_number(name) >= 0)
		return find_argument(site, argument_number(name), true, found, why);
	is_known = find_fixed_name(name, found) || find_in_scope(site, name, moment, found);
	if (is_known && !value_is_dropped(found))
		return true;
	if (why) {
		snprintf(why, WHY_SIZE,
			 is_known ? "the debug information has no place for %.100s here; the names are "
				  : "%.100s is unknown; the names are ",
			 name);
		list_names(site, why);
	}
	return false;
}

bool is_local_name(struct asked_site *site, const char *name)
{
	const struct scope *scope = scope_of(site);
	struct vec locals = {0};
	bool is_local = false;

	for (size_t i = 0; i < scope->parameter_count; i++)
		is_local |= scope->parameters[i].name && strcmp(scope->parameters[i].name, name) == 0;
	if (scope->list_names)
		scope->list_names(scope, false, &locals);
	VEC_EACH(&locals, const char *, local)
		is_local |= strcmp(*local, name) == 0;
	vec_free(&locals);
	return is_local;
}

enum name_origin name_origin(struct asked_site *site, const char *name)
{
	const struct scope *scope;
	struct variable variable = {0};
	struct value value;
	size_t index;

	if (find_in_spec(site, name, &index))
		return index == RESULT ? NAME_OTHER : NAME_OF_CALL;
	if (argument_number(name) >= 0 || find_fixed_name(name, &value))
		return NAME_OTHER;
	scope = scope_of(site);
	for (size_t i = 0; i < scope->parameter_count; i++)
		if (scope->parameters[i].name && strcmp(scope->parameters[i].name, name) == 0)
			return NAME_OF_CALL;
	if (go_find_result(site, name, &value))
		return NAME_OTHER;
	if (scope->find && scope->find(scope, name, &variable))
		return variable.is_global ? NAME_OTHER : NAME_OF_CALL;
	return find_yielding_name(site, name, &value) ? NAME_OTHER : NAME_UNKNOWN;
}
