#include "language/type.h"

#include "base/hash_map.h"
#include "base/sparse_memory.h"
#include "base/util.h"

const struct type untyped_type = {"a value with no type", TYPE_UNTYPED, .is_signed = true, .size = 8};
const struct type bool_type = {"bool", TYPE_BOOL, .size = 1};

static const struct type void_type = {"void", TYPE_VOID};
static const struct type char_type = {"char", TYPE_INTEGER, .size = 1};

static const struct type named_types[] = {
	{"s8", TYPE_INTEGER, .size = 1, .is_signed = true},
	{"s16", TYPE_INTEGER, .size = 2, .is_signed = true},
	{"s32", TYPE_INTEGER, .size = 4, .is_signed = true},
	{"s64", TYPE_INTEGER, .size = 8, .is_signed = true},
	{"u8", TYPE_INTEGER, .size = 1},
	{"u16", TYPE_INTEGER, .size = 2},
	{"u32", TYPE_INTEGER, .size = 4},
	{"u64", TYPE_INTEGER, .size = 8},
	{"x8", TYPE_INTEGER, .size = 1, .base = BASE_HEX},
	{"x16", TYPE_INTEGER, .size = 2, .base = BASE_HEX},
	{"x32", TYPE_INTEGER, .size = 4, .base = BASE_HEX},
	{"x64", TYPE_INTEGER, .size = 8, .base = BASE_HEX},
	{"f32", TYPE_FLOAT, .size = 4},
	{"f64", TYPE_FLOAT, .size = 8},
	{"ptr", TYPE_POINTER, .size = 8, .target = &void_type},
	{"str", TYPE_POINTER, TEXT_TERMINATED, .size = 8, .target = &char_type},
	{"void", TYPE_VOID},
};

const struct type *type_complete(const struct type *type)
{
	struct type *unfinished = (struct type *)type;
	void (*complete)(struct type *) = type->complete;

	if (complete) {
		unfinished->complete = NULL;
		complete(unfinished);
	}
	return type;
}

const struct type *type_named(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(named_types); i++)
		if (strcmp(name, named_types[i].name) == 0)
			return &named_types[i];
	return NULL;
}

const struct type *type_pointer_to(const struct type *target)
{
	static struct hash_map made;
	uint64_t *known = target ? hash_map_put(&made, (uintptr_t)target) : NULL;
	struct type *pointer = known && !*known ? allocate_for_good(sizeof *pointer) : NULL;

	if (pointer) {
		*pointer = (struct type){"a pointer", TYPE_POINTER, .size = sizeof(uintptr_t), .target = target};
		*known = (uintptr_t)pointer;
	}
	return known && *known ? (const struct type *)*known : type_named("ptr");
}
