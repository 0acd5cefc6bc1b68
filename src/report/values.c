#include "report/values.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"
#include "language/arithmetic.h"
#include "language/operators.h"

#define JSON_INTEGER_MAX (UINT64_C(1) << 53)

static void print_digits(struct out *out, char *text, bool is_quoted)
{
	if (strchr(text, ','))
		*strchr(text, ',') = '.';
	out_printf(out, is_quoted ? "\"%s\"" : "%s", text);
}

static void print_float(struct out *out, size_t size, uint64_t bits, bool json)
{
	double value, again = NAN;
	char text[40];

	memcpy(&value, &bits, sizeof value);
	/* The fewest digits that give the same number back. */
	for (int digits = 6; digits <= 17 && (size == sizeof(float) ? (float)again != (float)value : again != value);
	     digits++) {
		snprintf(text, sizeof text, "%.*g", digits, value);
		again = strtod(text, NULL);
	}
	print_digits(out, text, json && !isfinite(value));
}

static void print_in_base(struct out *out, uint64_t bits, enum number_base base, bool json)
{
	out_bytes(out, "\"", json);
	out_text(out, base == BASE_HEX ? "0x" : "0o");
	out_number(out, bits, base == BASE_HEX ? 16 : 8);
	out_bytes(out, "\"", json);
}

static void print_decimal(struct out *out, uint64_t bits, bool is_signed, bool json)
{
	bool negative = is_negative(bits, is_signed), is_quoted = json && (negative ? -bits : bits) > JSON_INTEGER_MAX;

	if (is_quoted || negative)
		out_text(out, !negative ? "\"" : is_quoted ? "\"-" : "-");
	out_number(out, negative ? -bits : bits, 10);
	if (is_quoted)
		out_text(out, "\"");
}

/* Returns 1 + its index, or 0. */
static size_t enumerator_number(const struct type *type, uint64_t bits)
{
	for (size_t i = 0; i < type->count; i++)
		if (type->enumerators[i].value == bits)
			return i + 1;
	return 0;
}

static void print_enum(struct out *out, const struct type *type, uint64_t bits, bool json)
{
	size_t number = enumerator_number(type, bits);

	if (!number) {
		print_decimal(out, bits, type->is_signed, json);
		return;
	}
	out_bytes(out, "\"", json);
	out_name(out, json ? AS_JSON : AS_TEXT, type->enumerators[number - 1].name);
	out_bytes(out, "\"", json);
}

/* Hex says nothing of a sign that is not known. */
static void print_untyped(struct out *out, uint64_t bits, bool json)
{
	if (untyped_is_ambiguous(bits))
		print_in_base(out, bits, BASE_HEX, json);
	else
		print_decimal(out, bits >> 32 ? bits : extend_bits(bits, 32, true), true, json);
}

static void print_number(struct out *out, const struct type *type, uint64_t bits, bool json)
{
	if (type->kind == TYPE_UNTYPED)
		print_untyped(out, bits, json);
	else if (type->kind == TYPE_FLOAT)
		print_float(out, type->size, bits, json);
	else if (type->kind == TYPE_ENUM)
		print_enum(out, type, bits, json);
	else if (type->kind == TYPE_BOOL && bits <= 1)
		out_text(out, bits ? "true" : "false");
	else if (type->kind >= TYPE_POINTER)
		print_in_base(out, bits, BASE_HEX, json);
	else if (type->base != BASE_DECIMAL)
		print_in_base(out, extend_bits(bits, 8 * type->size, false), type->base, json);
	else
		print_decimal(out, bits, type->is_signed, json);
}

static void print_text(struct out *out, const struct type *type, const struct put_value *value, bool json)
{
	bool is_name = !json && type->target && type->target->kind == TYPE_FUNCTION;

	if (!value->bits && type->kind == TYPE_POINTER) {
		/* Go's nil is a value. It is unlike a missing one, and unlike any error's message. */
		if (type->text_form >= TEXT_GO_ANY)
			out_text(out, json ? "false" : "nil");
		else
			out_text(out, json ? "null" : "NULL");
		return;
	}
	out_bytes(out, "\"", !is_name);
	out_escaped(out, json ? AS_JSON : AS_QUOTED, (const char *)(value + 1), value->size);
	if (!is_name)
		out_text(out, value->status != PUT_CUT ? "\"" : json ? "...\"" : "\"...");
}

static void print_flat(struct out *out, const struct column *column, const struct put_value *value, bool json)
{
	const char *quote = json ? "\"" : "";

	if (!value)
		out_text(out, json ? "null" : column->type->kind == TYPE_VOID ? "()" : "?");
	else if (value->status == PUT_BAD)
		out_printf(out, "%s<bad pointer 0x%" PRIx64 ">%s", quote, value->bits, quote);
	else if (value->is_text)
		print_text(out, column->type, value, json);
	else if (column->type->list_form)
		out_printf(out, "%s[%" PRIu64 " element%s]%s", quote, value->bits, value->bits == 1 ? "" : "s", quote);
	else if (column->type->kind == TYPE_STRUCT)
		out_text(out, json ? "\"{...}\"" : "{...}");
	else
		print_number(out, column->type, value->bits, json);
}

/* Those of one variant, or with 0 those of a struct. Rust calls a tuple's fields __0, __1 and so on. */
static void print_members(struct out *out, const struct column *whole, const struct put_value *const *values,
			  size_t variant, bool json)
{
	bool is_first = true, is_tuple = false;

	for (size_t i = 1; i <= whole->member_count; i++) {
		if (whole[i].variant != variant)
			continue;
		is_tuple = variant && !json && starts_with(whole[i].name, "__");
		out_text(out, !is_first ? json ? "," : ", " : is_tuple ? "(" : variant && !json ? " {" : "{");
		if (!is_tuple) {
			out_bytes(out, "\"", json);
			out_name(out, json ? AS_JSON : AS_TEXT, whole[i].name);
			out_text(out, json ? "\":" : "=");
		}
		print_flat(out, &whole[i], values[i], json);
		is_first = false;
	}
	out_text(out, is_tuple ? ")" : whole->has_more_members && !json ? ", ...}" : "}");
}

static void print_variant(struct out *out, const struct column *whole, const struct put_value *const *values, bool json)
{
	size_t variant = enumerator_number(whole->type, values[0]->bits);
	bool has_fields = false;

	for (size_t i = 1; i <= whole->member_count; i++)
		has_fields |= whole[i].variant == variant;
	out_bytes(out, "{", has_fields && json);
	print_enum(out, whole->type, values[0]->bits, json);
	if (!has_fields)
		return;
	out_bytes(out, ":", json);
	print_members(out, whole, values, variant, json);
	out_bytes(out, "}", json);
}

static void print_elements(struct out *out, const struct column *whole, const struct put_value *const *values,
			   bool json)
{
	uint64_t count =
		whole->type->list_form ? values[0]->bits : (uint64_t)whole->member_count + whole->has_more_members;

	out_text(out, "[");
	for (size_t i = 1; i <= MIN(count, whole->member_count); i++) {
		out_text(out, i == 1 ? "" : json ? "," : ", ");
		print_flat(out, &whole[i], values[i], json);
	}
	out_text(out, count <= whole->member_count ? "]" : json ? ",\"...\"]" : ", ...]");
}

static void print_wide_integer(struct out *out, unsigned __int128 bits, bool is_signed, bool json)
{
	bool negative = is_signed && (__int128)bits < 0;
	unsigned __int128 rest = negative ? -bits : bits;
	const char *quote = json && rest > JSON_INTEGER_MAX ? "\"" : "";
	char digits[40] = "", *first = digits + sizeof digits - 1;

	do
		*--first = (char)('0' + rest % 10);
	while (rest /= 10);
	out_printf(out, "%s%s%s%s", quote, negative ? "-" : "", first, quote);
}

static void print_wide(struct out *out, const struct type *type, const uint64_t halves[2], bool json)
{
	long double value;
	char text[64];

	if (type->passing == PASS_AS_INTEGER) {
		print_wide_integer(out, (unsigned __int128)halves[1] << 64 | halves[0], type->is_signed, json);
		return;
	}
	memcpy(&value, halves, sizeof value);
	for (int digits = 6; digits <= LDBL_DECIMAL_DIG; digits++) {
		snprintf(text, sizeof text, "%.*Lg", digits, value);
		if (strtold(text, NULL) == value)
			break;
	}
	print_digits(out, text, json && !isfinite(value));
}

static void print_whole(struct out *out, const struct column *column, const struct put_value *const *values, bool json)
{
	bool is_read = *values && values[0]->status != PUT_BAD, has_members = false;

	for (size_t i = 1; i <= column->member_count; i++)
		has_members |= values[i] != NULL;
	if (column_is_wide(column) && column->member_count == 2 && values[1] && values[2])
		print_wide(out, column->type, (const uint64_t[]){values[1]->bits, values[2]->bits}, json);
	else if (column->type->kind == TYPE_ENUM && is_read)
		print_variant(out, column, values, json);
	else if (column->type->list_form ? is_read && column->member_count
					 : column->type->kind == TYPE_ARRAY && has_members)
		print_elements(out, column, values, json);
	else if (column->type->kind == TYPE_STRUCT && has_members)
		print_members(out, column, values, 0, json);
	else
		print_flat(out, column, *values, json);
}

size_t print_column(struct out *out, const struct column *column, const struct put_value *const *values, bool json)
{
	if (column->type->kind != TYPE_POINTER || !column->member_count) {
		print_whole(out, column, values, json);
		return 1 + column->member_count;
	}
	print_flat(out, column, *values, json);
	if (values[1] && (column[1].member_count || column[1].type->kind != TYPE_STRUCT || values[1]->is_text)) {
		out_text(out, " ");
		print_whole(out, column + 1, values + 1, json);
	}
	return 1 + column->member_count;
}
