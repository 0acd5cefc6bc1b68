#include "core/go/table.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define NO_DATA UINT32_MAX
#define WRAPPER_SAMPLE 4096 /* functions */

struct header {
	uint32_t magic;
	uint8_t zeros[2], quantum, pointer_size;
	uint64_t function_count, file_count, unused;
	uint64_t names, units, files, values, functions; /* offsets */
};

/* A function's record, in 32-bit words. Go 1.20 put its first line before the tail. */
enum { AT_START, AT_NAME, AT_ARGS, AT_DEFER, AT_VALUES, AT_PCDATA_COUNT = AT_VALUES + 3, AT_UNIT, AT_TAIL };
enum { DATA_INLINED = 3, DATA_PARAMETERS = 5 };

/* In the description of parameters. */
enum { WORDS_END = 0xff, WORDS_OPEN = 0xfe, WORDS_CLOSE = 0xfd, WORDS_CUT = 0xfc, WORDS_TOO_FAR = 0xfb };

static struct bytes between(struct bytes whole, uint64_t start, uint64_t end)
{
	end = MIN(end, whole.size);
	return start < end ? (struct bytes){whole.data + start, end - start} : (struct bytes){0};
}

/* 0 past the end. */
static uint32_t word_of(struct bytes bytes, uint64_t index)
{
	uint32_t word = 0;

	if (index < bytes.size / sizeof word)
		__builtin_memcpy(&word, bytes.data + index * sizeof word, sizeof word);
	return word;
}

static struct bytes ending_in_nul(struct bytes strings)
{
	while (strings.size && strings.data[strings.size - 1])
		strings.size--;
	return strings;
}

static const char *string_at(struct bytes strings, uint32_t offset)
{
	return offset < strings.size ? (const char *)strings.data + offset : "";
}

static uint32_t start_offset(const struct go_table *table, uint32_t index)
{
	return word_of(table->functions, 2 * (uint64_t)index);
}

static struct bytes record_of(const struct go_table *table, uint32_t index)
{
	return between(table->functions, word_of(table->functions, 2 * (uint64_t)index + 1), UINT64_MAX);
}

/* Its bytes are the function's id, its flags, one that is unused, and the number of its funcdata. */
static uint32_t tail_of(const struct go_table *table, struct bytes record)
{
	return word_of(record, AT_TAIL + table->has_first_lines);
}

size_t go_header_size(struct bytes header)
{
	uint32_t magic = word_of(header, 0);

	return (magic == MAGIC_1_18 || magic == MAGIC_1_20) && header.size >= sizeof(struct header)
		       ? sizeof(struct header)
		       : 0;
}

bool go_table_open(struct bytes header, uintptr_t text, struct go_table *table)
{
	struct header head;

	*table = (struct go_table){0};
	if (!go_header_size(header))
		return false;
	memcpy(&head, header.data, sizeof head);
	table->functions = between(header, head.functions, UINT64_MAX);
	if (!head.quantum || head.pointer_size != sizeof(uint64_t) || !head.function_count ||
	    head.function_count >= MIN(table->functions.size / (2 * sizeof(uint32_t)), UINT32_MAX))
		return false;
	table->names = ending_in_nul(between(header, head.names, head.units));
	table->units = between(header, head.units, head.files);
	table->files = ending_in_nul(between(header, head.files, head.values));
	table->values = between(header, head.values, head.functions);
	table->count = head.function_count;
	table->quantum = head.quantum;
	table->has_first_lines = head.magic == MAGIC_1_20;
	table->text = text;
	table->text_end = text + start_offset(table, table->count);
	/* The ids change with each release, but a wrapper's is the highest. The runtime comes first, and has some. */
	for (uint32_t i = 0; i < MIN(table->count, WRAPPER_SAMPLE); i++)
		table->wrapper_id = MAX(table->wrapper_id, (uint8_t)tail_of(table, record_of(table, i)));
	return true;
}

bool go_function_get(const struct go_table *table, uint32_t index, struct go_function *function)
{
	struct bytes record = record_of(table, index);
	uint32_t tail = tail_of(table, record);
	struct go_run run;

	*function = (struct go_function){
		.start = table->text + start_offset(table, index),
		.end = table->text + start_offset(table, index + 1),
		.name = string_at(table->names, word_of(record, AT_NAME)),
		.args_size = (int32_t)word_of(record, AT_ARGS),
		.defer_return = word_of(record, AT_DEFER),
		.first_line = table->has_first_lines ? word_of(record, AT_TAIL) : 0,
		.flags = tail >> 8,
		.is_wrapper = table->wrapper_id && (uint8_t)tail == table->wrapper_id,
		.record = record,
	};
	if (index >= table->count || function->start >= function->end || function->end > table->text_end)
		return false;
	for (run = go_runs(table, function, GO_FRAME_SIZE); go_next_run(&run);)
		;
	function->end = run.end;
	return function->end > function->start;
}

bool go_function_at(const struct go_table *table, uintptr_t address, struct go_function *function)
{
	uint32_t first = 0;

	if (!go_table_holds(table, address))
		return false;
	for (uint32_t count = table->count; count > 1; count -= count / 2)
		if (start_offset(table, first + count / 2) <= address - table->text)
			first += count / 2;
	return go_function_get(table, first, function) && address >= function->start && address < function->end;
}

struct go_run go_runs(const struct go_table *table, const struct go_function *function, enum go_value kind)
{
	uint32_t offset = 0;

	if (kind < GO_UNSAFE_POINT)
		offset = word_of(function->record, AT_VALUES + kind);
	else if (kind - GO_UNSAFE_POINT < word_of(function->record, AT_PCDATA_COUNT))
		offset = word_of(function->record, AT_TAIL + table->has_first_lines + 1 + kind - GO_UNSAFE_POINT);
	return (struct go_run){.end = function->start,
			       .value = -1,
			       .cursor = cursor_over(between(table->values, offset, offset ? UINT64_MAX : 0)),
			       .first = function->start,
			       .limit = function->end,
			       .quantum = table->quantum};
}

/* Each run is a change of the value, with its sign in the lowest bit, and a length. No change ends all but the first.
 */
bool go_next_run(struct go_run *run)
{
	uint32_t change = take_leb(&run->cursor, false);
	uint64_t length;

	if ((!change && run->end != run->first) || run->end >= run->limit)
		return false;
	length = (uint64_t)(uint32_t)take_leb(&run->cursor, false) * run->quantum;
	if (run->cursor.failed || (!change && !length))
		return false;
	run->value = (int32_t)((uint32_t)run->value + (change >> 1 ^ -(change & 1)));
	run->start = run->end;
	run->end += MIN(length, run->limit - run->end);
	return true;
}

int32_t go_value_at(const struct go_table *table, const struct go_function *function, enum go_value kind,
		    uintptr_t address)
{
	for (struct go_run run = go_runs(table, function, kind); go_next_run(&run);)
		if (address < run.end)
			return run.value;
	return -1;
}

const char *go_file_name(const struct go_table *table, const struct go_function *function, int32_t file)
{
	uint64_t index = (uint64_t)word_of(function->record, AT_UNIT) + (uint32_t)file;

	return file >= 0 && index < table->units.size / sizeof(uint32_t)
		       ? string_at(table->files, word_of(table->units, index))
		       : "";
}

static struct bytes data_of(const struct go_table *table, const struct go_function *function, unsigned which)
{
	uint64_t first = AT_TAIL + table->has_first_lines + 1 + (uint64_t)word_of(function->record, AT_PCDATA_COUNT);
	uint32_t offset =
		which < tail_of(table, function->record) >> 24 ? word_of(function->record, first + which) : NO_DATA;

	return between(table->data, offset, offset == NO_DATA ? 0 : UINT64_MAX);
}

bool go_inlined_get(const struct go_table *table, const struct go_function *function, int32_t index,
		    struct go_inlined *inlined)
{
	/* In 32-bit words, but for the id's byte. */
	static const struct layout {
		uint8_t size, id, name, mark;
	} layouts[] = {{5, 2, 3, 4}, {4, 0, 1, 2}};
	const struct layout *layout = &layouts[table->has_first_lines];
	uint64_t size = layout->size * sizeof(uint32_t), start = (uint32_t)index * size;
	struct bytes entry = between(data_of(table, function, DATA_INLINED), start, start + size);

	if (index < 0 || !entry.data || entry.size < size)
		return false;
	inlined->name = string_at(table->names, word_of(entry, layout->name));
	inlined->mark = function->start + word_of(entry, layout->mark);
	inlined->is_wrapper = table->wrapper_id && entry.data[layout->id] == table->wrapper_id;
	return inlined->mark < function->end;
}

bool go_parameter_words(const struct go_table *table, const struct go_function *function, struct go_words *words)
{
	struct cursor cursor = cursor_over(data_of(table, function, DATA_PARAMETERS));
	unsigned depth = 0, parameter = 0;

	*words = (struct go_words){0};
	for (uint8_t code; (code = *take(&cursor, 1)) != WORDS_END && !cursor.failed; parameter += !depth) {
		struct go_word word = {code, 0, parameter, depth};

		if (code == WORDS_OPEN || code == WORDS_CLOSE) {
			depth += code == WORDS_OPEN ? 1 : -1;
		} else if (code == WORDS_CUT || code == WORDS_TOO_FAR) {
			words->is_cut = true;
		} else {
			word.size = *take(&cursor, 1);
			if (words->count == GO_WORDS_MAX || !word.size || word.offset % word.size ||
			    word.offset + word.size > function->args_size)
				return false;
			if (!words->is_cut)
				words->words[words->count++] = word;
		}
		if (depth > GO_WORDS_MAX || parameter > 2 * GO_WORDS_MAX)
			return false;
	}
	return !cursor.failed && !depth;
}
