#include "source/values/classes.h"

#include "base/util.h"
#include "source/values/unit_index.h"

#define WRAPPERS_MAX 12

#define CXX_STRING "basic_string<char, std::char_traits<char>, std::allocator<char> >"
#define CXX_VIEW "basic_string_view<char, std::char_traits<char> >"

/* These layouts are part of each library's ABI. Its inline namespace tells which library it is. */
static const struct {
	const char *name, *inline_namespace;
	uint8_t size, text_form, data_offset, length_offset, passing;
} cxx_strings[] = {
	{"basic_string<char, std::__1::char_traits<char>, std::__1::allocator<char> >", "__1", 24, TEXT_LIBCXX, 0, 0,
	 PASS_BY_REFERENCE},
	{"basic_string_view<char, std::__1::char_traits<char> >", "__1", 16, TEXT_COUNTED, 0, 8},
	{CXX_STRING, "__1", 24, TEXT_LIBCXX, 0, 0, PASS_BY_REFERENCE},
	{CXX_VIEW, "__1", 16, TEXT_COUNTED, 0, 8},
	{CXX_STRING, "__cxx11", 32, TEXT_COUNTED, 0, 8, PASS_BY_REFERENCE},
	{CXX_STRING, "std", 8, TEXT_SHARED, 0, 0, PASS_BY_REFERENCE},
	{CXX_VIEW, "std", 16, TEXT_COUNTED, 8, 0},
};

static bool is_named(Dwarf_Die *die, const char *name)
{
	return strcmp(dwarf_diename(die) ?: "", name) == 0;
}

static bool describe_cxx_string(Dwarf_Die *die, struct type *type)
{
	static const struct type word = {"size_t", TYPE_INTEGER, .size = 8};
	static const struct member words[] = {{"", &word}, {"", &word, 64}};
	char name[QUALIFIED_MAX];
	Dwarf_Die parent = *die;

	qualified_name(die, false, name);
	if (!starts_with(name, "std::basic_string") || !die_go_to_parent(&parent))
		return false;
	for (size_t i = 0; i < COUNT_OF(cxx_strings); i++) {
		if (!is_named(die, cxx_strings[i].name) || !is_named(&parent, cxx_strings[i].inline_namespace) ||
		    die_number(die, DW_AT_byte_size, cxx_strings[i].size) != cxx_strings[i].size)
			continue;
		type->size = cxx_strings[i].size;
		type->text_form = cxx_strings[i].text_form;
		type->data_offset = cxx_strings[i].data_offset;
		type->length_offset = cxx_strings[i].length_offset;
		type->passing = cxx_strings[i].passing;

		/* A view is placed in a call by its members, which a declaration lacks. */
		if (type->passing == PASS_BY_KIND) {
			type->members = words;
			type->count = COUNT_OF(words);
		}
		return true;
	}
	return false;
}

bool enter_member(Dwarf_Die *type, const char *name, uint32_t *offset)
{
	EACH_CHILD(type, child) {
		if (dwarf_tag(&child) == DW_TAG_member && is_named(&child, name)) {
			*offset += die_number(&child, DW_AT_data_member_location, 0);
			return die_plain_type(&child, type);
		}
	}
	return false;
}

/* Rust's layouts change between versions, and so do the structs that are wrapped round the pointer. */
bool find_data_and_length(Dwarf_Die *die, const char *data_name, const char *length_name, struct type *type)
{
	Dwarf_Die data = *die, length = *die;
	uint32_t data_offset = 0, length_offset = 0;

	if (enter_member(&data, "vec", &data_offset) && !enter_member(&length, "vec", &length_offset))
		return false;
	if (!enter_member(&length, length_name, &length_offset) || !enter_member(&data, data_name, &data_offset))
		return false;
	for (int i = 0; dwarf_tag(&data) != DW_TAG_pointer_type; i++)
		if (i == WRAPPERS_MAX ||
		    !(enter_member(&data, "inner", &data_offset) || enter_member(&data, "ptr", &data_offset) ||
		      enter_member(&data, "pointer", &data_offset)))
			return false;
	type->data_offset = data_offset;
	type->length_offset = length_offset;
	return true;
}

static bool describe_counted(Dwarf_Die *die, const char *data_name, const char *length_name, struct type *type)
{
	if (find_data_and_length(die, data_name, length_name, type))
		type->text_form = TEXT_COUNTED;
	return type->text_form;
}

bool describe_standard_string(Dwarf_Die *die, struct type *type)
{
	const char *name = dwarf_diename(die) ?: "";
	char qualified[QUALIFIED_MAX];

	if (starts_with(name, "basic_string"))
		return describe_cxx_string(die, type);
	if (is_named(die, "&str") || is_named(die, "&mut str") || is_named(die, "&std::path::Path") ||
	    is_named(die, "&std::ffi::os_str::OsStr") || starts_with(name, "alloc::boxed::Box<str,"))
		return describe_counted(die, "data_ptr", "length", type);
	if (!is_named(die, "String"))
		return false;
	qualified_name(die, false, qualified);
	return strcmp(qualified, "alloc::string::String") == 0 && describe_counted(die, "buf", "len", type);
}

/* The tag of the function's one parameter, if that is a reference to the class; else 0. */
static int reference_to_class(Dwarf_Die *function, const char *class_name)
{
	int tag = 0, count = 0;
	Dwarf_Die type;

	EACH_CHILD(function, child) {
		if (dwarf_tag(&child) != DW_TAG_formal_parameter || die_flag(&child, DW_AT_artificial))
			continue;
		if (count++ || !die_plain_type(&child, &type))
			return 0;
		tag = dwarf_tag(&type);
		if ((tag != DW_TAG_reference_type && tag != DW_TAG_rvalue_reference_type) ||
		    !die_plain_type(&type, &type) || !is_named(&type, class_name))
			return 0;
	}
	return tag;
}

static bool is_constructor(const char *name, const char *class_name)
{
	size_t length = strcspn(class_name, "<");

	return strlen(name) == length && strncmp(name, class_name, length) == 0;
}

/* gcc does not say, so this applies the Itanium ABI's rule to the special members that the class declares. */
bool class_is_passed_by_reference(Dwarf_Die *definition)
{
	uint64_t convention = die_number(definition, DW_AT_calling_convention, 0);
	const char *class_name = dwarf_diename(definition) ?: "";
	bool lacks_implicit_copy = false, can_copy = false;

	if (convention)
		return convention == DW_CC_pass_by_reference;
	EACH_CHILD(definition, child) {
		const char *name = dwarf_diename(&child) ?: "";
		bool is_deleted, is_users;

		if (die_number(&child, DW_AT_virtuality, DW_VIRTUALITY_none) != DW_VIRTUALITY_none)
			return true;
		if (dwarf_tag(&child) != DW_TAG_subprogram || die_flag(&child, DW_AT_artificial))
			continue;
		is_deleted = die_flag(&child, DW_AT_deleted);
		is_users = !is_deleted && die_number(&child, DW_AT_defaulted, 0) != DW_DEFAULTED_in_class;
		if (*name == '~' && is_users)
			return true;
		if (is_constructor(name, class_name) && reference_to_class(&child, class_name)) {
			if (is_users)
				return true;
			lacks_implicit_copy = true;
			can_copy |= !is_deleted;
		} else if (strcmp(name, "operator=") == 0) {
			lacks_implicit_copy |= reference_to_class(&child, class_name) == DW_TAG_rvalue_reference_type;
		}
	}
	return lacks_implicit_copy && !can_copy;
}
