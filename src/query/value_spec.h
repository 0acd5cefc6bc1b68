/* A target with the values to take from its calls: TARGET(path:str, flags:x32) -> s32. */
#pragma once

#include "base/target_syntax.h"
#include "language/type.h"

#define NAME_SIZE 32
#define FIELDS_MAX 16
#define RESULT FIELDS_MAX /* the index of the result among the fields */
#define HOPS_MAX 4

enum origin { FROM_ARGUMENT, FROM_FLOAT_ARGUMENT, FROM_REGISTER, FROM_FIELD, FROM_RESULT };

struct field {
	char name[NAME_SIZE];
	const struct type *type;
	bool is_buffer;
	bool hidden; /* it is not shown */
	uint8_t origin;
	int index;	  /* of the argument, register or earlier field */
	uint8_t position; /* from 1, among the fields that take the next argument of any kind; else 0 */

	/* Each offset is added, and the memory there read. */
	uint8_t hops;
	int64_t offsets[HOPS_MAX];

	/* A buffer's length is that field's value, or with -1 this constant. */
	int length_field;
	uint32_t length;
};

/* The targets of --under and --until are searched for like the others, and come after them. They have no rows. */
enum spec_role { SPEC_TARGET, SPEC_UNDER, SPEC_UNTIL };

struct spec {
	char *text; /* of the target alone */
	struct target target;
	enum spec_role role;
	size_t count;
	bool lists_values; /* it has brackets, even empty ones */
	bool has_go_types;
	struct field fields[FIELDS_MAX + 1];

	/* For `heap`; see allocators.h. */
	const char *columns; /* expressions, in place of the fields */
	bool allocates;
	bool is_implied; /* no word named it, so it need not match */
};
