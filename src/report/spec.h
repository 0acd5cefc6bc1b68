/* A target with the values to take from its calls: TARGET(path:str, flags:x32) -> s32. */
#pragma once

#include "base/target.h"
#include "report/filter.h"

#define FIELDS_MAX 16
#define RESULT FIELDS_MAX /* the index of the result among the fields */
#define STRING_MAX 4096
#define HOPS_MAX 4

enum kind {
	KIND_AUTO, /* signed; 32 bits wide if the upper half is zero */
	KIND_SIGNED,
	KIND_UNSIGNED,
	KIND_HEX,
	KIND_POINTER,
	KIND_FLOAT,
	KIND_STRING,
	KIND_BUFFER,
	KIND_VOID,
};

enum origin { FROM_ARGUMENT, FROM_FLOAT_ARGUMENT, FROM_REGISTER, FROM_FIELD, FROM_RESULT };

struct field {
	char name[NAME_SIZE];
	uint8_t kind, size;
	bool hidden; /* only the filter or a length needs it */
	uint8_t origin;
	int index; /* of the argument, register or earlier field */

	/* Each offset is added, and the memory there read. */
	uint8_t hops;
	int64_t offsets[HOPS_MAX];

	/* A buffer's length is that field's value, or with -1 this constant. */
	int length_field;
	uint32_t length;
};

struct spec {
	char *text; /* of the target alone */
	struct target target;
	size_t count;
	struct field fields[FIELDS_MAX + 1];
	struct filter *filter; /* or NULL */
};

bool spec_parse(const char *text, struct spec *spec, struct complaint *complaint);
void spec_free(struct spec *spec);

/* The index of the field with this name, or of `retval`, or of argN, which is added if need be; or -1. */
int spec_field(struct spec *spec, const char *name);

/* Whether a field's contents can only be read once the call has returned. */
static inline bool field_is_late(const struct field *field)
{
	return field->origin == FROM_RESULT || (field->kind == KIND_BUFFER && field->length_field == RESULT);
}

/* A field's raw bits as an integer of its size and sign, and as a number. */
uint64_t field_integer(const struct field *field, uint64_t bits);
long double field_number(const struct field *field, uint64_t bits);
