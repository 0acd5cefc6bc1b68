#include "formats/recording/recorded_columns.h"

#include <stdlib.h>

#include "formats/recording/recording.h"

#define ENUMERATOR_BYTES_MIN 9

/* Its name follows, and then each enumerator's value and name. */
struct column_head {
	char kind;
	uint8_t size, base, flags;
	uint16_t member_count, variant;
	uint32_t enumerator_count;
};

enum { IS_SIGNED = 1, IS_RESULT = 2, HAS_MORE_MEMBERS = 4, IS_FUNCTION = 8, IS_LIST = 16, IS_WIDE = 32 };

static const char kind_letters[] = {
	[TYPE_UNTYPED] = 'u',	[TYPE_OPAQUE] = 'o', [TYPE_VOID] = 'v',	  [TYPE_INTEGER] = 'i',
	[TYPE_BOOL] = 'b',	[TYPE_ENUM] = 'e',   [TYPE_FLOAT] = 'f',  [TYPE_POINTER] = 'p',
	[TYPE_REFERENCE] = 'r', [TYPE_ARRAY] = 'a',  [TYPE_STRUCT] = 's', [TYPE_FUNCTION] = 'c',
};
static const uint8_t bases[] = {[BASE_DECIMAL] = 10, [BASE_HEX] = 16, [BASE_OCTAL] = 8};

static void put_name(struct out *out, const char *name)
{
	out_bytes(out, name, strnlen(name, RECORDING_NAME_MAX));
	out_bytes(out, "", 1);
}

/* An enumerator that the block has no room for is shown as a number. */
static size_t enumerators_within(const struct type *type, size_t used)
{
	size_t count = 0;

	for (; type->kind == TYPE_ENUM && count < type->count && used < BLOCK_BYTES_MAX / 2; count++)
		used += ENUMERATOR_BYTES_MIN + strlen(type->enumerators[count].name);
	return count;
}

void columns_write(struct out *out, uint32_t number, const struct compiled *compiled)
{
	size_t start = out->text.size;

	out_bytes(out, &number, sizeof number);
	for (size_t i = 0; i < compiled->column_count; i++) {
		const struct column *column = &compiled->columns[i];
		const struct type *type = column->type;
		struct column_head head = {
			.kind = kind_letters[type->kind],
			.size = type->size <= sizeof(uint64_t) ? type->size : 0,
			.base = bases[type->base],
			.flags = (type->is_signed ? IS_SIGNED : 0) | (column->is_result ? IS_RESULT : 0) |
				 (column->has_more_members ? HAS_MORE_MEMBERS : 0) | (type->list_form ? IS_LIST : 0) |
				 (column_is_wide(column) && type->passing == PASS_AS_INTEGER ? IS_WIDE : 0) |
				 (type->target && type->target->kind == TYPE_FUNCTION ? IS_FUNCTION : 0),
			.member_count = column->member_count,
			.variant = column->variant,
			.enumerator_count = enumerators_within(type, out->text.size - start),
		};

		out_bytes(out, &head, sizeof head);
		put_name(out, column->name);
		for (size_t at = 0; at < head.enumerator_count; at++) {
			out_bytes(out, &type->enumerators[at].value, sizeof(uint64_t));
			put_name(out, type->enumerators[at].name);
		}
	}
}

/* Copies `size` bytes, and returns the string after them, or NULL. */
static const char *take_named(const char **at, const char *end, void *into, size_t size)
{
	const char *name = (size_t)(end - *at) > size ? *at + size : NULL,
		   *nul = name ? memchr(name, 0, end - name) : NULL;

	if (!nul)
		return NULL;
	memcpy(into, *at, size);
	*at = nul + 1;
	return name;
}

static bool take_enumerators(const char **at, const char *end, struct type *type, size_t count)
{
	struct enumerator *list =
		count <= (size_t)(end - *at) / ENUMERATOR_BYTES_MIN ? calloc(count, sizeof *list) : NULL;

	type->enumerators = list;
	for (; list && type->count < count; type->count++) {
		list[type->count].name = take_named(at, end, &list[type->count].value, sizeof(uint64_t));
		if (!list[type->count].name)
			return false;
	}
	return list;
}

static bool take_column(const char **at, const char *end, struct column *column, struct type *type)
{
	static const struct type function_type = {.kind = TYPE_FUNCTION};
	struct column_head head;
	const char *name = take_named(at, end, &head, sizeof head);
	const char *kind = name ? memchr(kind_letters, head.kind, sizeof kind_letters) : NULL;
	const uint8_t *base = name ? memchr(bases, head.base, sizeof bases) : NULL;

	if (!kind || !base || head.size > sizeof(uint64_t) || head.member_count >= COLUMNS_MAX ||
	    (head.member_count && kind - kind_letters == TYPE_POINTER))
		return false;
	*type = (struct type){.kind = kind - kind_letters,
			      .base = base - bases,
			      .is_signed = head.flags & IS_SIGNED,
			      .size = head.flags & IS_WIDE && kind - kind_letters == TYPE_OPAQUE ? 16 : head.size ?: sizeof(uint64_t),
			      .passing = PASS_AS_INTEGER,
			      .list_form = head.flags & IS_LIST ? LIST_COUNTED : LIST_NONE,
			      .target = head.flags & IS_FUNCTION ? &function_type : NULL};
	*column = (struct column){name,
				  type,
				  head.member_count,
				  head.flags & HAS_MORE_MEMBERS,
				  .is_result = head.flags & IS_RESULT,
				  .variant = head.variant};
	return !head.enumerator_count || take_enumerators(at, end, type, head.enumerator_count);
}

static bool take_columns(struct column_set *set, const uint8_t *bytes, size_t size)
{
	size_t most = MIN(size / (sizeof(struct column_head) + 1) + 1, COLUMNS_MAX);
	const char *at;

	set->block = malloc(size);
	set->columns = calloc(most, sizeof *set->columns);
	set->types = calloc(most, sizeof *set->types);
	if (!set->block || !set->columns || !set->types)
		return false;
	for (at = memcpy(set->block, bytes, size); at < set->block + size && set->count < most;) {
		size_t next = set->count++;

		if (!take_column(&at, set->block + size, &set->columns[next], &set->types[next]))
			return false;
	}
	for (size_t i = 0; i < set->count; i++)
		if (i + set->columns[i].member_count >= set->count)
			return false;
	return at == set->block + size;
}

bool columns_read(struct column_sets *sets, const uint8_t *bytes, size_t size)
{
	struct column_set *set;
	uint64_t *place;
	uint32_t number;

	if (size <= sizeof number)
		return false;
	memcpy(&number, bytes, sizeof number);
	place = hash_map_put(&sets->places, (uint64_t)number + 1);
	set = place && !*place ? VEC_PUSH(&sets->list, struct column_set) : NULL;
	if (!set || !take_columns(set, bytes + sizeof number, size - sizeof number))
		return false;
	*place = VEC_COUNT(&sets->list, struct column_set);
	return true;
}

void columns_free(struct column_sets *sets)
{
	VEC_EACH(&sets->list, struct column_set, set) {
		for (size_t i = 0; i < set->count; i++)
			free((void *)set->types[i].enumerators);
		free(set->types);
		free(set->columns);
		free(set->block);
	}
	vec_free(&sets->list);
	hash_map_free(&sets->places);
}

/* `offsets` are into `room`, plus 1. */
static void unpack(const struct recorded_values *packed, size_t count, struct vec *room, size_t *offsets)
{
	const uint8_t *at = packed->bytes, *end = at + packed->size;
	uint64_t head, bits;

	while (record_number_read(&at, end, &head) && record_number_read(&at, end, &bits) && head / 8 < count) {
		size_t offset = room->size;
		struct put_value *value;
		uint64_t size = 0;

		if (head & RECORDED_TEXT && (!record_number_read(&at, end, &size) || size > (size_t)(end - at)))
			return;
		value = vec_grow(room, sizeof *value + align_up(size, sizeof(uint64_t)));
		if (!value)
			return;
		*value = (struct put_value){
			.bits = unzigzag(bits), .size = size, .column = head / 8, .is_text = head & RECORDED_TEXT};
		value->status = head & RECORDED_BAD ? PUT_BAD : head & RECORDED_CUT ? PUT_CUT : PUT_WHOLE;
		memcpy(value + 1, at, size);
		at += size;
		offsets[head / 8] = offset + 1;
	}
}

const struct column_set *columns_unpack(const struct column_sets *sets, const struct recorded_call *call,
					struct vec *room, const struct put_value *values[COLUMNS_MAX])
{
	const struct recorded_values *any = call->values[0] ?: call->values[1];
	uint64_t place = any && any->columns <= UINT32_MAX ? hash_map_get(&sets->places, any->columns + 1) : 0;
	const struct column_set *set = place ? VEC_AT(&sets->list, struct column_set, place - 1) : NULL;
	size_t offsets[COLUMNS_MAX];

	if (!set)
		return NULL;
	memset(offsets, 0, set->count * sizeof *offsets);
	room->size = 0;
	for (size_t i = 0; i < COUNT_OF(call->values); i++)
		if (call->values[i] && call->values[i]->columns == any->columns)
			unpack(call->values[i], set->count, room, offsets);
	for (size_t i = 0; i < set->count; i++)
		values[i] = offsets[i] ? (const struct put_value *)((char *)room->data + offsets[i] - 1) : NULL;
	return set;
}
