#include "source/libc_scope.h"

#include <gnu/lib-names.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/libc_names.h"
#include "base/util.h"
#include "source/call_layout.h"
#include "source/prototypes.h"

static const struct type function_type = {"a function", TYPE_FUNCTION};
static const struct type function_pointer = {"a pointer to a function", TYPE_POINTER, .size = 8,
					     .target = &function_type};
static const struct type long_double = {"long double", TYPE_OPAQUE, .size = 16, .passing = PASS_AS_LONG_DOUBLE};
static const struct type unknown_type = {"a type that is not read", TYPE_OPAQUE, .passing = PASS_UNKNOWN};

/* libc's small structs and unions, such as div_t and struct in_addr, hold only integers. */
static const struct type small_struct = {"a struct", TYPE_OPAQUE, .size = 8, .passing = PASS_AS_INTEGER};

static const struct type *strings_type(void)
{
	static struct type strings = {"char **", TYPE_POINTER, .size = 8};

	strings.target = type_named("str");
	return &strings;
}

static const struct type *type_of(struct c_shape shape)
{
	char name[8];

	if (shape.class == SHAPE_OF_FUNCTION)
		return &function_pointer;
	if (shape.class == SHAPE_OF_STRINGS)
		return strings_type();
	if (shape.class < 0 || shape.class == SHAPE_OF_POINTER)
		return type_named(shape.class == SHAPE_OF_STRING ? "str"
				  : shape.class == SHAPE_OF_VOID ? "void"
								 : "ptr");
	if (shape.class == SHAPE_OF_STRUCT || shape.class == SHAPE_OF_UNION)
		return shape.size <= 8 ? &small_struct : &unknown_type;
	if (shape.size > 8 || (shape.class > SHAPE_OF_INTEGER_LAST && shape.class != SHAPE_OF_FLOAT))
		return shape.is_long_double ? &long_double : &unknown_type;
	snprintf(name, sizeof name, "%c%d",
		 shape.class == SHAPE_OF_FLOAT ? 'f'
		 : shape.is_signed	       ? 's'
					       : 'u',
		 8 * shape.size);
	return type_named(name);
}

static int by_name(const void *name, const void *prototype)
{
	return strcmp(name, ((const struct prototype *)prototype)->name);
}

/* Under a prefix of glibc's own, a function keeps its prototype. */
static const struct prototype *find_prototype(const char *name)
{
	static const char *const prefixes[] = {"", "__isoc99_", "__isoc23_", "__"};
	const struct prototype *found = NULL;
	char plain[sizeof prototypes->name + 16];

	snprintf(plain, sizeof plain, "%.*s", (int)strcspn(name, "@ |"), name);
	for (size_t i = 0; i < COUNT_OF(prefixes) && !found; i++)
		if (starts_with(plain, prefixes[i]))
			found = bsearch(plain + strlen(prefixes[i]), prototypes, prototype_count, sizeof *prototypes,
					by_name);
	return found;
}

bool libc_declares(const char *name)
{
	return find_prototype(name);
}

static struct variable parameter_of(const struct prototype *prototype, size_t index)
{
	const struct prototype_parameter *declared = &prototype_parameters[prototype->first + index];
	struct variable parameter = {*declared->name ? declared->name : NULL, type_of(declared->shape)};

	parameter.is_output = declared->use == USE_FILLED || declared->use == USE_FILLED_BY_RESULT;
	if (declared->use == USE_FILLED_BY_RESULT)
		parameter.extent = EXTENT_RESULT;
	if (declared->use == USE_COUNTED_BY_NEXT) {
		parameter.extent = EXTENT_PARAMETER;
		parameter.extent_value = index + 1;
	}
	return parameter;
}

const struct scope *libc_scope(const struct module *module, const char *name)
{
	bool is_libc = names_libc(module->name) || names_former_libc_part(module->name) ||
		       strcmp(module->name, LIBM_SO) == 0 || module->is_vdso || module_is_static(module);
	const struct prototype *prototype = is_libc ? find_prototype(name) : NULL;
	struct scope *scope =
		prototype ? nodes_allocate(sizeof *scope + (prototype->count + 1) * sizeof(struct variable)) : NULL;
	struct variable *result;

	if (!scope)
		return NULL;
	result = (struct variable *)(scope + 1);
	result->type = type_of(prototype->result);
	for (size_t i = 0; i < prototype->count; i++)
		result[1 + i] = parameter_of(prototype, i);
	place_call(result + 1, prototype->count, result);
	*scope = (struct scope){prototype->count, result + 1, result};
	return scope;
}
