#include "source/values/containers.h"

#include <stdlib.h>

#include "base/util.h"
#include "source/values/classes.h"
#include "source/values/unit_index.h"

#define LAYERS_MAX 10
#define VISITS_MAX 256

/* The innermost member has one of these names, whatever its library's version has wrapped round it. */
static const struct wrapper {
	const char *prefix, *members[4];
	bool is_pointer;
} wrappers[] = {
	{"std::unique_ptr<", {"_M_head_impl", "__value_", "__ptr_"}, true},
	{"std::shared_ptr<", {"_M_ptr", "__ptr_"}, true},
	{"std::atomic<", {"_M_i", "_M_p", "_M_fp", "__a_value"}},
	{"std::array<", {"_M_elems", "__elems_"}},
	{"core::sync::atomic::Atomic", {"v", "p"}},
	{"core::cell::Cell<", {"value"}},
	{"core::cell::UnsafeCell<", {"value"}},
	{"core::ptr::non_null::NonNull<", {"pointer"}},
	{"alloc::rc::Rc<", {"pointer"}, true},
	{"alloc::rc::RcBox<", {"value"}},
	{"alloc::rc::RcInner<", {"value"}},
	{"alloc::sync::Arc<", {"pointer"}, true},
	{"alloc::sync::ArcInner<", {"data"}},
};

static bool is_wrapped(const struct wrapper *wrapper, const struct member *member)
{
	const struct type *type = member->type;

	/* A deleter may be kept under the same name. */
	if (!member->name ||
	    (wrapper->is_pointer && (type->kind != TYPE_POINTER || type->target->kind == TYPE_FUNCTION)))
		return false;
	for (size_t i = 0; i < COUNT_OF(wrapper->members) && wrapper->members[i]; i++)
		if (strcmp(member->name, wrapper->members[i]) == 0)
			return true;
	return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): LAYERS_MAX deep */
static bool find_wrapped(const struct wrapper *wrapper, const struct type *type, int layers, unsigned *visits,
			 struct member *found)
{
	for (size_t i = 0; type->kind == TYPE_STRUCT && layers < LAYERS_MAX && i < type->count; i++) {
		const struct member *member = &type->members[i];

		*found = *member;
		if (++*visits > VISITS_MAX)
			return false;
		if (is_wrapped(wrapper, member))
			return true;
		if (find_wrapped(wrapper, type_complete(member->type), layers + 1, visits, found)) {
			found->bit_offset += member->bit_offset;
			return true;
		}
	}
	return false;
}

void describe_wrapper(Dwarf_Die *die, struct type *type)
{
	char name[QUALIFIED_MAX];
	struct member found, *kept;

	if (!strchr(type->name, '<') && !starts_with(type->name, "Atomic"))
		return;
	qualified_name(die, false, name);
	for (const struct wrapper *wrapper = wrappers; wrapper < wrappers + COUNT_OF(wrappers); wrapper++) {
		if (starts_with(name, wrapper->prefix) && starts_with(type->name, strrchr(wrapper->prefix, ':') + 1) &&
		    find_wrapped(wrapper, type, 0, &(unsigned){0}, &found) && (kept = malloc(sizeof *kept))) {
			type->stands_for = memcpy(kept, &found, sizeof found);
			return;
		}
	}
}

static bool first_type_argument(Dwarf_Die *die, Dwarf_Die *argument)
{
	EACH_CHILD(die, child)
		if (dwarf_tag(&child) == DW_TAG_template_type_parameter)
			return die_follow(&child, DW_AT_type, argument);
	return false;
}

static bool is_slice(const char *name)
{
	return starts_with(name, "&[") || starts_with(name, "&mut [") || starts_with(name, "alloc::boxed::Box<[");
}

static bool describe_slice(Dwarf_Die *die, struct type *type, Dwarf_Die *element)
{
	Dwarf_Die pointer = *die;

	return enter_member(&pointer, "data_ptr", &(uint32_t){0}) && die_follow(&pointer, DW_AT_type, element) &&
	       find_data_and_length(die, "data_ptr", "length", type);
}

/* Both C++ libraries start a vector with its first element's address and its end. */
bool describe_list(Dwarf_Die *die, struct type *type, Dwarf_Die *element)
{
	const char *name = dwarf_diename(die) ?: "";
	char qualified[QUALIFIED_MAX] = "";

	if (starts_with(name, "Vec<") || starts_with(name, "vector<"))
		qualified_name(die, false, qualified);
	if (is_slice(name) ? describe_slice(die, type, element)
			   : starts_with(qualified, "alloc::vec::Vec<") && first_type_argument(die, element) &&
				     find_data_and_length(die, "buf", "len", type)) {
		type->list_form = LIST_COUNTED;
	} else if (starts_with(qualified, "std::vector<") && !starts_with(name, "vector<bool,") && type->size == 24 &&
		   first_type_argument(die, element)) {
		type->list_form = LIST_ENDED;
		type->length_offset = 8;
	}
	return type->list_form != LIST_NONE;
}
