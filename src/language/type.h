/* The types of values, whether debug information, a header or a spec gave them. They are never freed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum type_kind {
	TYPE_UNTYPED, /* a register's 64 bits, of which nothing is known */
	TYPE_OPAQUE,  /* it has a size, but cannot be computed with or shown: long double, __int128, a vector */
	TYPE_VOID,
	TYPE_INTEGER,
	TYPE_BOOL,
	TYPE_ENUM,
	TYPE_FLOAT, /* of 4 or 8 bytes */
	TYPE_POINTER,
	TYPE_REFERENCE,
	TYPE_ARRAY,
	TYPE_STRUCT, /* or a class, or a union */
	TYPE_FUNCTION,
};

/* How a value holds text. */
enum text_form {
	TEXT_NONE,
	TEXT_TERMINATED,   /* a pointer to, or an array of, plain chars */
	TEXT_COUNTED,	   /* a struct with a pointer at data_offset and a length at length_offset */
	TEXT_LIBCXX,	   /* the std::string of LLVM's libc++ */
	TEXT_SHARED,	   /* the std::string of libstdc++'s old ABI: a pointer to what follows a header */
	TEXT_GO_ANY,	   /* the first word of a Go interface, which shows as its value's type */
	TEXT_GO_INTERFACE, /* the same for one with methods, but an error may show as its message */
};

/* How a struct holds elements elsewhere. The first one's address is at data_offset. */
enum list_form {
	LIST_NONE,
	LIST_COUNTED, /* their number is at length_offset */
	LIST_ENDED,   /* the address of their end is */
};

enum number_base { BASE_DECIMAL, BASE_HEX, BASE_OCTAL };

/* How a call passes a value, where its kind and members do not say. A TYPE_OPAQUE needs one to be placed. */
enum passing {
	PASS_BY_KIND,
	PASS_UNKNOWN,
	PASS_BY_REFERENCE, /* a C++ object that may not be copied as bytes */
	PASS_AS_INTEGER,   /* __int128 */
	PASS_AS_FLOAT,	   /* _Float16 or _Float128 */
	PASS_AS_LONG_DOUBLE,
	PASS_AS_COMPLEX, /* of float, double or long double */
	PASS_AS_VECTOR,
	PASS_EACH_MEMBER, /* the results of a Go function */
};

struct member {
	const char *name; /* NULL for a base class or an anonymous member, whose members count as the outer one's */
	const struct type *type;
	uint64_t bit_offset;
	uint8_t bit_size;	 /* of a bit field, or 0 */
	uint32_t virtual_offset; /* of a virtual base: its offset lies so far before the object's virtual table */
};

struct enumerator {
	const char *name;
	uint64_t value; /* extended to 64 bits by the enum's sign */
};

/* Typedefs and qualifiers are seen through. */
struct type {
	const char *name; /* as the source has it, for messages and prototypes */
	uint8_t kind, text_form, base;
	bool is_signed;
	uint64_t size;
	const struct type *target; /* of a pointer, a reference, an array or a list */
	uint32_t data_offset, length_offset;
	uint32_t alignment; /* if the source asks for one */
	uint8_t passing, list_form;
	const struct member *stands_for; /* in a smart pointer or the like: the one part that a program sees */
	const struct variants *variants; /* of an enum with data */

	/* A struct's members or an enum's values. If `complete` is set, type_complete() has it read them at first need.
	 */
	size_t count;
	const struct member *members;
	const struct enumerator *enumerators;
	void (*complete)(struct type *type);
};

/* Such an enum has a member for each of its enumerators: the struct of that variant's fields. */
struct variants {
	struct member tag; /* it has no type if there is only one variant */

	/* The variant, if any, that holds unless the tag is at least `lowest` and less than this one's value. */
	const struct enumerator *untagged;
	uint64_t lowest;

	struct type plain; /* of its enumerators as mere numbers */
};

/* Afterwards its size, text form and members are known, if they can be. Returns the type. */
const struct type *type_complete(const struct type *type);

/* Those that specs and casts name: s8 to x64, f32, f64, ptr, str and void. NULL for any other name. */
const struct type *type_named(const char *name);

extern const struct type untyped_type, bool_type;

/* An unnamed one. With NULL, to void. */
const struct type *type_pointer_to(const struct type *target);
