#include "agent/collect/go_interfaces.h"

#include "agent/reads/safe_read.h"
#include "core/go/loaded.h"
#include "language/operations.h"

/* In the runtime's table of an interface's methods, and in its description of a type. */
#define METHODS_TYPE 8
#define METHODS_FIRST 24
#define TYPE_FLAGS 20
#define TYPE_NAME 40
#define NAME_HAS_EXTRA_STAR 2

struct span {
	uint64_t address, size;
};

/* These errors start with their message. Any other has to be called for it. */
static bool find_message(uint64_t methods, uint64_t data, struct span *text)
{
	static const char *const plain[] = {"errors.(*errorString).Error", "fmt.(*wrapError).Error",
					    "fmt.(*wrapErrors).Error"};
	const struct go_table *table;
	struct go_function function;
	uint64_t method;

	if (!safe_load(methods + METHODS_FIRST, sizeof method, &method) || !(table = go_table_at(method)) ||
	    !go_function_at(table, method, &function))
		return false;
	for (size_t i = 0; i < COUNT_OF(plain); i++)
		if (strcmp(function.name, plain[i]) == 0)
			return safe_load(data, sizeof data, &text->address) && text->address &&
			       safe_load(data + sizeof data, sizeof data, &text->size);
	return false;
}

/* A name is a byte of flags, a varint and that many bytes. */
static bool find_type_name(uint64_t type, struct span *text)
{
	const struct go_table *table = go_table_of_type(type);
	uint64_t flags, offset, length;
	bool is_long;

	if (!table || !safe_load(type + TYPE_FLAGS, 1, &flags) ||
	    !safe_load(type + TYPE_NAME, sizeof(uint32_t), &offset) ||
	    !safe_load(table->types + offset + 1, sizeof(uint16_t), &length))
		return false;
	is_long = length & 0x80;
	*text = (struct span){table->types + offset + 2 + is_long, (length & 0x7f) | (is_long ? length >> 8 << 7 : 0)};
	if (flags & NAME_HAS_EXTRA_STAR && text->size)
		*text = (struct span){text->address + 1, text->size - 1};
	return true;
}

bool go_interface_text(uint64_t first, uint64_t data, unsigned wanted, uint64_t *result)
{
	bool has_methods = wanted & GO_TEXT_HAS_METHODS;
	struct span text = {0};
	uint64_t type = first;

	if (first && !(has_methods && find_message(first, data, &text)) &&
	    ((has_methods && !safe_load(first + METHODS_TYPE, sizeof type, &type)) || !find_type_name(type, &text)))
		return false;
	*result = wanted & GO_TEXT_LENGTH ? text.size : text.address;
	return true;
}
