/* The state is a tree in which, until it is printed, a node's name is its function and its times are ticks. */
#include "report/recording/call_paths.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/aliases.h"
#include "formats/flamegraph.h"
#include "formats/profile_output.h"
#include "formats/recording/recording.h"
#include "report/recording/call_rows.h"
#include "report/recording/open_calls.h"

#define INDENT_MAX 60
#define NAME_ROOM (2 * RECORDING_NAME_MAX + 32)

/* What is decided about a node of the whole tree. */
struct choice {
	uint64_t total;
	uint32_t node;
	uint32_t place; /* in the tree that is shown: its own, or that of its nearest caller that is there */
	bool is_shown;
};

static void begin(struct reading *reading)
{
	if (!calltree_start(reading->state))
		reading->out.error = ENOMEM;
}

static void enter(void *context, struct recorded_call *call, const struct recorded_call *parent)
{
	call->node = calltree_child(((struct reading *)context)->state, parent ? parent->node : 0, call->function);
}

static void leave(void *context, struct recorded_thread *thread, const struct recorded_call *call, uint64_t ticks)
{
	struct call_node *node = calltree_node(((struct reading *)context)->state, call->node);

	(void)thread;
	node->calls++;
	node->unfinished += call->is_unfinished;
	node->self += ticks - call->children;
}

static int by_falling_total(const void *a, const void *b)
{
	return COMPARE(((const struct choice *)b)->total, ((const struct choice *)a)->total);
}

/* A node is never heavier than its parent, and comes after it, so the heaviest ones hang together. */
static void keep_heaviest(struct reading *reading, struct vec *choices)
{
	uint64_t shown = 0, more = 0;
	struct vec ranked = {0};

	if (!vec_append(&ranked, choices->data, choices->size) ||
	    !vec_sort(&ranked, sizeof(struct choice), by_falling_total))
		reading->out.error = ENOMEM;
	VEC_EACH(&ranked, const struct choice, choice) {
		if (!choice->node || !choice->is_shown || shown++ < reading->options->top)
			continue;
		VEC_AT(choices, struct choice, choice->node)->is_shown = false;
		more++;
	}
	if (more)
		out_printf(&reading->notes, "probe: --top leaves out %" PRIu64 " of the call paths\n", more);
	vec_free(&ranked);
}

/* Keeps the paths that lead to a selected call, and are within --top. The others' time goes to their callers. */
static bool prune(struct reading *reading, struct calltree *tree)
{
	uint32_t count = VEC_COUNT(&tree->nodes, struct call_node), kept = 1;
	struct vec list = {0};
	struct choice *choices = vec_grow(&list, count * sizeof *choices);

	if (!choices)
		return false;
	for (uint32_t at = count; --at;) {
		const struct call_node *node = calltree_node(tree, at);

		choices[at].node = at;
		choices[at].total += node->self;
		choices[at].is_shown |= node->calls > 0;
		choices[node->parent].total += choices[at].total;
		choices[node->parent].is_shown |= choices[at].is_shown;
	}
	if (reading->options->top_given)
		keep_heaviest(reading, &list);
	for (uint32_t at = 1; at < count; at++) {
		struct call_node node = *calltree_node(tree, at);

		node.parent = choices[node.parent].place;
		choices[at].place = choices[at].is_shown ? kept++ : node.parent;
		if (choices[at].is_shown)
			*calltree_node(tree, choices[at].place) = node;
		else if (node.parent)
			calltree_node(tree, node.parent)->self += node.self;
	}
	tree->nodes.size = kept * sizeof(struct call_node);
	vec_free(&list);
	return true;
}

/* Functions of one name are told apart by a target that means just that one. */
static const char *name_of(const struct reading *reading, const struct recorded_function *function,
			   char room[NAME_ROOM])
{
	if (!has_namesake(reading, function, false) || starts_with(function->name, "0x"))
		return function->name;
	snprintf(room, NAME_ROOM, "%s [%s:0x%" PRIx64 "]", function->name, function->module, function->address);
	return room;
}

static void print_pprof(struct reading *reading, const struct calltree *tree)
{
	static const struct value_type types[] = {{"calls", "count"}, {"time", "nanoseconds"}};
	struct profile_legend legend = {file_name(reading->options->file), types, COUNT_OF(types), .weight = 1};
	uint32_t count = VEC_COUNT(&tree->nodes, struct call_node);
	struct profile profile = {0};
	struct vec list = {0};
	uint32_t *stacks = vec_grow(&list, count * sizeof *stacks);
	char room[NAME_ROOM];

	profile.error = stacks ? 0 : ENOMEM;
	for (uint32_t at = 1; stacks && at < count; at++) {
		const struct call_node *node = calltree_node(tree, at);
		const struct recorded_function *function = recording_function(&reading->recording, node->name);
		struct named_frame frame = {name_of(reading, function, room), function->module};
		int64_t *values;

		stacks[at] = profile_add_stack(&profile, stacks[node->parent], profile_add_frame(&profile, frame));
		values = profile_values(&profile, stacks[at]);
		values[0] = (int64_t)((uint64_t)values[0] + node->calls);
		values[1] = (int64_t)((uint64_t)values[1] + reading_ns(reading, node->self));
	}
	profile_print(&profile, &legend, FORMAT_PPROF, &reading->out);
	profile_free(&profile);
	vec_free(&list);
}

/* `functions` has the function of each node. */
static void print_indented(struct reading *reading, const struct calltree *tree, const uint32_t *functions)
{
	struct out *out = &reading->out;
	size_t depth = 0;

	out_text(out, ROW_HEADING);
	for (uint32_t at = 0; (at = calltree_next(tree, at, true, &depth));) {
		const struct call_node *node = calltree_node(tree, at);
		const struct recorded_function *function = recording_function(&reading->recording, functions[at]);

		begin_row(out, node->total, node->self, node->calls);
		out_printf(out, depth > INDENT_MAX ? "%*s[%zu] " : "%*s", 2 * (int)(MIN(depth, INDENT_MAX) - 1), "",
			   depth);
		out_name(out, AS_TEXT, calltree_text(tree, node->name));
		aliases_after_name(out, function->aliases, function->name);
		end_row(out, node->unfinished);
	}
	print_open_calls(reading);
}

static void print_tree(struct reading *reading, struct calltree *tree)
{
	uint32_t *functions = calloc(VEC_COUNT(&tree->nodes, struct call_node), sizeof *functions);
	char room[NAME_ROOM];

	calltree_node(tree, 0)->self = reading_ns(reading, calltree_node(tree, 0)->self);
	for (uint32_t at = 1; functions && at < VEC_COUNT(&tree->nodes, struct call_node); at++) {
		struct call_node *node = calltree_node(tree, at);
		const struct recorded_function *function = recording_function(&reading->recording, node->name);

		node->self = reading_ns(reading, node->self);
		functions[at] = node->name;
		node->name = calltree_function(tree, function->module, name_of(reading, function, room));
	}
	if (!functions || !calltree_finish(tree))
		reading->out.error = ENOMEM;
	else if (reading->options->format == FORMAT_FOLDED)
		calltree_print_folded(tree, &reading->out);
	else if (reading->options->format == FORMAT_SVG)
		calltree_print_svg(tree, &reading->out, file_name(reading->options->file), true);
	else
		print_indented(reading, tree, functions);
	free(functions);
}

static void finish(struct reading *reading)
{
	struct calltree *tree = reading->state;

	count_names(reading, false);
	if (!tree->nodes.size || !prune(reading, tree))
		reading->out.error = ENOMEM;
	else if (reading->options->format == FORMAT_PPROF)
		print_pprof(reading, tree);
	else
		print_tree(reading, tree);
	if (tree->full)
		out_printf(&reading->notes,
			   "probe: some call paths are cut short, since a tree holds at most %d; --format table has no "
			   "such limit\n",
			   CALLTREE_NODES_MAX);
	calltree_free(tree);
}

const struct reading_format call_paths_format = {
	.visitors = {enter, leave, note_open_calls, .needs_nesting = true, .needs_values = true},
	.state_size = sizeof(struct calltree),
	.begin = begin,
	.finish = finish,
};
