#include "language/go_types.h"

#include <stdio.h>

#include "base/sparse_memory.h"
#include "base/util.h"

#define RESULT_NAME_SIZE 16

static const struct type int_type = {"int", TYPE_INTEGER, .is_signed = true, .size = 8};
static const struct type uint_type = {"uint", TYPE_INTEGER, .size = 8};
static const struct type byte_type = {"uint8", TYPE_INTEGER, .size = 1};
static const struct type nothing = {"void", TYPE_VOID};
static const struct type address = {"unsafe.Pointer", TYPE_POINTER, .size = 8, .target = &nothing};

/* An interface stands for its first word, which is 0 for nil. */
static const struct type any_word = {"an interface", TYPE_POINTER, TEXT_GO_ANY, .size = 8, .target = &nothing};
static const struct type methods_word = {"an interface", TYPE_POINTER, TEXT_GO_INTERFACE, .size = 8,
					 .target = &nothing};

static const struct member slice[] = {{"array", &address}, {"len", &int_type, 64}, {"cap", &int_type, 128}};
static const struct member string[] = {{"str", &address}, {"len", &int_type, 64}};
static const struct member any[] = {{"type", &any_word}, {"data", &address, 64}};
static const struct member error[] = {{"tab", &methods_word}, {"data", &address, 64}};

static const struct type structs[] = {
	{"string", TYPE_STRUCT, TEXT_COUNTED, .size = 16, .length_offset = 8, .count = 2, .members = string},
	{"bytes", TYPE_STRUCT, TEXT_COUNTED, .size = 24, .target = &byte_type, .length_offset = 8,
	 .list_form = LIST_COUNTED, .count = 3, .members = slice},
	{"slice", TYPE_STRUCT, .size = 24, .count = 3, .members = slice},
	{"any", TYPE_STRUCT, .size = 16, .stands_for = any, .count = 2, .members = any},
	{"error", TYPE_STRUCT, .size = 16, .stands_for = error, .count = 2, .members = error},
};

const struct type *go_type_named(const char *name)
{
	const struct type *const scalars[] = {&int_type, &uint_type, &bool_type};

	for (size_t i = 0; i < COUNT_OF(scalars); i++)
		if (strcmp(name, scalars[i]->name) == 0)
			return scalars[i];
	for (size_t i = 0; i < COUNT_OF(structs); i++)
		if (strcmp(name, structs[i].name) == 0)
			return &structs[i];
	return NULL;
}

const struct type *type_of_results(const struct member *results, size_t count, bool may_be_err)
{
	struct type *type = allocate_for_good(sizeof *type + count * (sizeof *results + RESULT_NAME_SIZE));
	struct member *members = type ? (struct member *)(type + 1) : NULL;

	if (!type)
		return NULL;
	*type = (struct type){"several results", TYPE_STRUCT, .passing = PASS_EACH_MEMBER, .count = count,
			      .members = members};
	for (size_t i = 0; i < count; i++) {
		char *name = (char *)(members + count) + i * RESULT_NAME_SIZE;
		bool is_err = may_be_err && i + 1 == count && strcmp(results[i].type->name, "error") == 0;

		snprintf(name, RESULT_NAME_SIZE, "r%u", (unsigned)i);
		members[i] = (struct member){results[i].name ?: is_err ? "err" : name, results[i].type, 8 * type->size};
		type->size += align_up(type_complete(results[i].type)->size, sizeof(uint64_t));
	}
	return type;
}
