#include "source/values/go_kinds.h"

#include "base/util.h"
#include "language/go_types.h"

#define DW_AT_GO_KIND 0x2900
#define DW_AT_GO_ELEMENT 0x2902

/* As in package reflect. */
enum {
	KIND_COMPLEX64 = 15,
	KIND_COMPLEX128,
	KIND_CHAN = 18,
	KIND_FUNC,
	KIND_INTERFACE,
	KIND_MAP,
	KIND_SLICE = 23,
	KIND_STRING
};

static void read_complex(const char *part, struct member members[2], struct type *type)
{
	members[0] = (struct member){"real", type_named(part)};
	members[1] = (struct member){"imag", type_named(part), 8 * type_named(part)->size};
	*type = (struct type){NULL, TYPE_STRUCT, .size = 2 * type_named(part)->size, .count = 2, .members = members};
}

static void read_slice(Dwarf *dwarf, Dwarf_Die *die, type_finder *type_from_die, struct type *type)
{
	Dwarf_Die element;

	*type = *go_type_named("bytes");
	type->target =
		die_follow(die, DW_AT_GO_ELEMENT, &element) ? type_from_die(dwarf, &element) : type_named("void");
	if (strcmp(type->target->name, "uint8") != 0)
		type->text_form = TEXT_NONE;
}

bool read_go_kind(Dwarf *dwarf, Dwarf_Die *die, type_finder *type_from_die, struct type *type)
{
	static struct member narrow[2], wide[2];
	const char *name = type->name;
	Dwarf_Die plain;

	switch (dwarf_hasattr(die, DW_AT_GO_KIND) && die_language(die) == LANGUAGE_GO
			? die_number(die, DW_AT_GO_KIND, 0)
			: 0) {
	case KIND_COMPLEX64:
		read_complex("f32", narrow, type);
		break;
	case KIND_COMPLEX128:
		read_complex("f64", wide, type);
		break;
	case KIND_CHAN:
	case KIND_FUNC:
	case KIND_MAP:
		*type = *type_named("ptr");
		break;
	case KIND_INTERFACE:
		*type = *go_type_named(die_plain_type(die, &plain) &&
						       strcmp(dwarf_diename(&plain) ?: "", "runtime.eface") == 0
					       ? "any"
					       : "error");
		break;
	case KIND_SLICE:
		read_slice(dwarf, die, type_from_die, type);
		break;
	case KIND_STRING:
		*type = *go_type_named("string");
		break;
	default:
		return false;
	}
	type->name = name;
	return true;
}
