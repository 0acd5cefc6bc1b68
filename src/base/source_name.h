/* Compares the name that someone wrote with a function's demangled one, for C, C++ and Rust. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Whether `written` means the function that is shown as `shown`. It may leave out template arguments, the parameters,
 * the trait of a Rust method, anonymous namespaces, and the standard libraries' inline namespaces. A function's name
 * means its thunks too.
 */
bool name_means(const char *written, const char *shown);

/*
 * The same, but it may leave out a namespace that is a version, such as v2. A name with "::" in it may also leave out
 * the outer scopes, and give a Rust method's trait in place of its type.
 */
bool name_shortens(const char *written, const char *shown);

/*
 * The same again, if any inner namespace may be an inline one and any last template arguments defaults, since a symbol
 * does not say which are. Box<T> stands for every instance.
 */
bool name_may_mean(const char *written, const char *shown);

/* What a written name may leave out, as for those three in turn. */
enum omission { OMITS_DETAILS, OMITS_OUTER_SCOPES, OMITS_INNER_NAMESPACES };

/* Whether a glob matches the name as it is shown, or as someone may write it. A trait does not stand for its types. */
bool glob_means(const char *glob, const char *shown, enum omission omission);

/*
 * Hashes, never 0, for an index. Where name_means() holds, each key of the written name is one of the other's. The
 * later ones take in template arguments. Where name_may_mean() holds, the two have the same last key.
 */
#define NAME_KEYS_MAX 33
size_t name_keys(const char *name, uint64_t keys[NAME_KEYS_MAX]);
uint64_t name_last_key(const char *name);

/* The name's own word, such as "get" in ns::Box<int>::get(int), which its mangled form spells out; or of size 0. */
struct word {
	const char *text;
	size_t size;
};
struct word name_last_word(const char *name);

/* The bracket that opens the C++ parameters at the end of a name, or NULL. */
const char *name_parameters(const char *name);

/* Whether the bracket at `at` in a target opens C++ parameters or a Go receiver, rather than a spec. */
bool opens_parameters(const char *target, const char *at);

/* Past "non-virtual thunk to " and its kin, if the name starts so. Otherwise `name`. */
const char *past_thunk_words(const char *name);

/* Past the operator's sign, as in "operator<<" or "operator()", if one starts at `at` in `text`. Otherwise `at`. */
const char *past_operator_sign(const char *text, const char *at);
