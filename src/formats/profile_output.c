#include "formats/profile_output.h"

#include <errno.h>

#include "formats/flamegraph.h"

static struct named_frame frame_of(const struct profile *profile, uint32_t stack)
{
	return profile_frame(profile, profile_innermost(profile, stack));
}

static bool pop(struct vec *numbers, uint32_t *number)
{
	if (!numbers->size)
		return false;
	numbers->size -= sizeof *number;
	*number = *VEC_AT(numbers, uint32_t, VEC_COUNT(numbers, uint32_t));
	return true;
}

static bool add_to_tree(const struct profile *profile, const struct sample *sample, size_t weight,
			struct calltree *tree, struct vec *path)
{
	uint32_t node = 0, stack;

	for (uint32_t at = sample->stack; at; at = profile_callers(profile, at))
		if (!vec_append(path, &at, sizeof at))
			return false;
	while (pop(path, &stack))
		node = calltree_child(tree, node, calltree_name(tree, frame_of(profile, stack).function));
	calltree_node(tree, node)->self += sample->values[weight];
	return !tree->full;
}

/* A graph has no way to show a weight below zero. */
static void print_graph(const struct profile *profile, const struct profile_legend *legend, enum format format,
			struct out *out)
{
	const struct value_type *type = &legend->types[legend->weight];
	struct calltree tree = {.unit = strcmp(type->unit, "count") ? type->unit : type->name};
	struct vec path = {0};
	bool enough = calltree_start(&tree);

	VEC_EACH(&profile->samples, const struct sample, sample)
		if (enough && sample->values[legend->weight] > 0)
			enough = add_to_tree(profile, sample, legend->weight, &tree, &path);
	if (!enough || !calltree_finish(&tree))
		out->error = ENOMEM;
	else if (format == FORMAT_FOLDED)
		calltree_print_folded(&tree, out);
	else
		calltree_print_svg(&tree, out, legend->title, strcmp(type->unit, "nanoseconds") == 0);
	vec_free(&path);
	calltree_free(&tree);
}

void profile_print(const struct profile *profile, const struct profile_legend *legend, enum format format,
		   struct out *out)
{
	if (profile->error)
		out->error = profile->error;
	else if (format == FORMAT_PPROF)
		pprof_write(profile, legend, out);
	else
		print_graph(profile, legend, format, out);
}

static uint64_t hash_names(const struct profile *profile, uint32_t stack)
{
	uint64_t hash = HASH_SEED;

	for (uint32_t at = stack; at; at = profile_callers(profile, at)) {
		const char *name = frame_of(profile, at).function; /* equal strings are one string */

		hash = ((hash << 23 | hash >> 41) ^ (uintptr_t)name) * UINT64_C(0x9e3779b97f4a7c15);
	}
	return hash | 1;
}

static uint32_t common_frame(struct profile *profile, struct named_frame frame, struct named_frame other)
{
	frame.line = frame.file == other.file && frame.line == other.line ? frame.line : 0;
	frame.file = frame.file == other.file ? frame.file : NULL;
	frame.is_inlined &= other.is_inlined;
	return profile_add_frame(profile, frame);
}

/* What two stacks of the same functions have in common. */
static uint32_t common_stack(struct profile *profile, uint32_t stack, uint32_t other)
{
	struct vec frames = {0};
	uint32_t frame;

	while (stack && other && stack != other) {
		frame = common_frame(profile, frame_of(profile, stack), frame_of(profile, other));
		if (!vec_append(&frames, &frame, sizeof frame))
			profile->error = ENOMEM;
		stack = profile_callers(profile, stack);
		other = profile_callers(profile, other);
	}
	while (pop(&frames, &frame))
		stack = profile_add_stack(profile, stack, frame);
	vec_free(&frames);
	return stack;
}

static bool add_row(struct profile *profile, const struct sample *sample, uint64_t *number, struct vec *rows)
{
	struct sample *row;

	if (!*number) {
		*number = VEC_COUNT(rows, struct sample) + 1;
		return vec_append(rows, sample, sizeof *sample);
	}
	row = VEC_AT(rows, struct sample, *number - 1);
	row->stack = common_stack(profile, row->stack, sample->stack);
	for (size_t i = 0; i < PROFILE_VALUES_MAX; i++)
		profile_add_to(&row->values[i], sample->values[i]);
	return true;
}

static THREAD_LOCAL size_t ranking_value;

static int by_falling_weight(const void *a, const void *b)
{
	return COMPARE(((const struct sample *)b)->values[ranking_value],
		       ((const struct sample *)a)->values[ranking_value]);
}

struct vec profile_rows(struct profile *profile, size_t weight, enum row_identity identity, struct out *out)
{
	static const int64_t zeros[PROFILE_VALUES_MAX];
	struct hash_map numbers = {0};
	struct vec rows = {0};
	bool enough = true;

	VEC_EACH(&profile->samples, const struct sample, sample) {
		uint64_t none = 0, *number = &none;

		if (!enough || memcmp(sample->values, zeros, sizeof zeros) == 0)
			continue;
		if (identity == ROW_FOR_NAMES)
			number = hash_map_put(&numbers, hash_names(profile, sample->stack));
		enough = number && add_row(profile, sample, number, &rows);
	}
	hash_map_free(&numbers);
	ranking_value = weight;
	if (!enough || profile->error || !vec_sort(&rows, sizeof(struct sample), by_falling_weight)) {
		out->error = profile->error ?: ENOMEM;
		vec_free(&rows);
	}
	return rows;
}

void profile_print_stack(const struct profile *profile, uint32_t stack, struct out *out)
{
	for (uint32_t at = stack; at; at = profile_callers(profile, at)) {
		struct named_frame frame = frame_of(profile, at);

		out_text(out, "    ");
		out_name(out, AS_TEXT, frame.function);
		if (*frame.file) {
			out_text(out, "  ");
			out_name(out, AS_TEXT, file_name(frame.file));
		}
		if (*frame.file && frame.line)
			out_printf(out, ":%u", frame.line);
		out_text(out, frame.is_inlined ? " (inlined)\n" : "\n");
	}
}

void profile_print_names_json(const struct profile *profile, uint32_t stack, struct out *out)
{
	out_text(out, "[");
	for (uint32_t at = stack; at; at = profile_callers(profile, at)) {
		out_text(out, at == stack ? "\"" : ",\"");
		out_name(out, AS_JSON, frame_of(profile, at).function);
		out_text(out, "\"");
	}
	out_text(out, "]");
}

static void print_source_json(struct named_frame frame, struct out *out)
{
	if (!*frame.file) {
		out_text(out, "null");
		return;
	}
	out_text(out, "{\"file\":\"");
	out_name(out, AS_JSON, frame.file);
	out_text(out, frame.line ? "\",\"line\":" : "\",\"line\":null");
	if (frame.line)
		out_number(out, frame.line, 10);
	out_text(out, frame.is_inlined ? ",\"inlined\":true}" : "}");
}

void profile_print_stack_json(const struct profile *profile, uint32_t stack, struct out *out)
{
	bool has_file = false;

	out_text(out, "\"frames\":");
	profile_print_names_json(profile, stack, out);
	for (uint32_t at = stack; at; at = profile_callers(profile, at))
		has_file = has_file || *frame_of(profile, at).file;
	if (!has_file)
		return;
	for (uint32_t at = stack; at; at = profile_callers(profile, at)) {
		out_text(out, at == stack ? ",\"sources\":[" : ",");
		print_source_json(frame_of(profile, at), out);
	}
	out_text(out, "]");
}
