#include "source/copies/code_flow.h"

#include "base/util.h"
#include "core/modules/functions.h"
#include "core/modules/module_file.h"

#define NOWHERE UINT32_MAX
#define TEXT_BYTES 200

/* An instruction. One more, after the last, stands for the table that an indirect jump goes through. */
struct step {
	uintptr_t address, target;
	uint32_t next[2]; /* by falling through, and by jumping */
	bool is_filler, is_jumped_to, is_led_to;
	bool is_in_table; /* nothing else leads to it */
};

struct graph {
	const struct function *function;
	struct vec steps;
	struct vec order; /* of uint32_t: the steps that can be reached, each after those that it leads forward to */
};

enum { IS_INSIDE = 1, IS_REACHED = 2, IS_START = 4, LEADS_TO_START = 8 };

static size_t instruction_length(struct code_view code)
{
	char text[TEXT_BYTES];
	size_t length = arch_disassemble(code, text, sizeof text);

	return MIN(MAX(length, 1), code.size);
}

static struct code_view code_from(struct code_view code, size_t offset)
{
	return (struct code_view){code.bytes + offset, code.size - offset, code.address + offset};
}

static uint32_t step_count(const struct graph *graph)
{
	return VEC_COUNT(&graph->steps, struct step);
}

static struct step *step_at(const struct graph *graph, uint32_t index)
{
	return VEC_AT(&graph->steps, struct step, index);
}

/* The first step at or after an address. The table's address is the function's end. */
static uint32_t step_from(const struct graph *graph, uintptr_t address)
{
	uint32_t low = 0, high = step_count(graph) - 1;

	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (step_at(graph, middle)->address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void note_target(void *step, uintptr_t target)
{
	((struct step *)step)->target = target;
}

static bool read_steps(struct graph *graph, struct code_view code)
{
	for (size_t at = 0, length; at < code.size; at += length) {
		struct code_view instruction = code_from(code, at);
		struct step step = {instruction.address, 0, {NOWHERE, NOWHERE}};
		unsigned facts;

		instruction.size = length = instruction_length(instruction);
		facts = arch_scan_function(instruction, NULL, 0, note_target, &step);
		if (facts & FACT_FALLS_THROUGH && at + length < code.size)
			step.next[0] = step_count(graph) + 1;
		if (facts & FACT_JUMPS_UNKNOWN)
			step.next[1] = 0;
		step.is_filler = arch_padding(instruction) >= length;
		step.is_in_table = !step.is_filler;
		if (!vec_append(&graph->steps, &step, sizeof step))
			return false;
	}
	return vec_append(&graph->steps, &(struct step){code.address + code.size, 0, {NOWHERE, NOWHERE}},
			  sizeof(struct step));
}

/* Filler that nothing leads to does not lead anywhere itself. */
static void link_steps(struct graph *graph)
{
	uint32_t table = step_count(graph) - 1;

	step_at(graph, 0)->is_led_to = true;
	VEC_EACH(&graph->steps, struct step, step) {
		uint32_t target = step_from(graph, step->target);

		if (!step->next[1]) {
			step->next[1] = table;
		} else if (target != table && step_at(graph, target)->address == step->target) {
			step->next[1] = target;
			step_at(graph, target)->is_jumped_to = step_at(graph, target)->is_led_to = true;
		}
	}
	VEC_EACH(&graph->steps, struct step, step) {
		step->is_in_table &= !step->is_led_to;
		if (step->next[0] != NOWHERE && (step->is_led_to || step->is_in_table))
			step_at(graph, step->next[0])->is_led_to = true;
	}
}

/* Gives the steps that one leads to, and then NOWHERE. `*cursor` starts at 0. */
static uint32_t next_successor(const struct graph *graph, uint32_t index, uint32_t *cursor)
{
	bool is_table = index == step_count(graph) - 1;

	while (*cursor < (is_table ? index : 2)) {
		uint32_t at = (*cursor)++;

		if (is_table ? step_at(graph, at)->is_in_table : step_at(graph, index)->next[at] != NOWHERE)
			return is_table ? at : step_at(graph, index)->next[at];
	}
	return NOWHERE;
}

/* Goes depth first from the entry, and not past a step that is inside. Appends each step as it is left. */
static bool walk(const struct graph *graph, uint8_t *marks, struct vec *order)
{
	struct frame {
		uint32_t step, cursor;
	};
	struct vec memory = {0};
	struct frame *stack = vec_grow(&memory, step_count(graph) * sizeof *stack);
	bool good = stack;

	marks[0] |= IS_REACHED;
	for (size_t depth = 1; good && depth;) {
		struct frame *top = &stack[depth - 1];
		uint32_t next = marks[top->step] & IS_INSIDE ? NOWHERE : next_successor(graph, top->step, &top->cursor);

		if (next == NOWHERE) {
			good = !order || vec_append(order, &top->step, sizeof top->step);
			depth--;
		} else if (!(marks[next] & IS_REACHED)) {
			marks[next] |= IS_REACHED;
			stack[depth++] = (struct frame){next};
		}
	}
	vec_free(&memory);
	return good;
}

/* The last one is kept, since a function's copies are asked about one after another. */
static const struct graph *graph_of(const struct module *module, const struct function *function)
{
	static struct graph graph;
	struct vec marks = {0};

	if (graph.function == function)
		return &graph;
	graph.function = NULL;
	graph.steps.size = graph.order.size = 0;
	if (!read_steps(&graph, function_code(module, function)))
		return NULL;
	link_steps(&graph);
	if (vec_grow(&marks, step_count(&graph)) && walk(&graph, marks.data, &graph.order))
		graph.function = function;
	vec_free(&marks);
	return graph.function ? &graph : NULL;
}

/* Of two on one path the later is kept: the earlier is then code that was hoisted onto only some of the paths. */
static bool choose_starts(const struct graph *graph, uint8_t *marks, struct vec *starts)
{
	VEC_EACH(&graph->order, const uint32_t, index) {
		uint32_t cursor = 0;

		for (uint32_t next; (next = next_successor(graph, *index, &cursor)) != NOWHERE;)
			if (marks[next] & (IS_START | LEADS_TO_START))
				marks[*index] |= LEADS_TO_START;
		if (marks[*index] != (IS_INSIDE | IS_REACHED))
			continue;
		marks[*index] |= IS_START;
		if (!vec_append(starts, &step_at(graph, *index)->address, sizeof(uintptr_t)))
			return false;
	}
	return true;
}

static bool is_jumped_to_from_inside(const struct graph *graph, const uint8_t *marks, uint32_t target)
{
	for (uint32_t i = 0; i < step_count(graph); i++)
		if (marks[i] & IS_INSIDE && step_at(graph, i)->next[1] == target)
			return true;
	return false;
}

/*
 * clang starts a range before the filler that aligns a loop, which only the first turn runs through. That is the
 * start only if the loop is the code's own. The loop itself may start with a nop, as a marker is one.
 */
static void leave_out_filler(const struct graph *graph, uint8_t *marks, const struct code_range *range)
{
	uint32_t first = step_from(graph, range->start), head = first;

	while (step_at(graph, head)->is_filler && (head == first || !step_at(graph, head)->is_jumped_to))
		head++;
	if (head > first && !is_jumped_to_from_inside(graph, marks, head))
		memset(marks + first, 0, head - first);
}

static bool find_in_function(const struct module *module, const struct function *function, const struct vec *ranges,
			     struct vec *starts)
{
	const struct graph *graph = graph_of(module, function);
	struct vec memory = {0};
	uint8_t *marks = graph ? vec_grow(&memory, step_count(graph)) : NULL;
	bool good;

	if (!marks)
		return false;
	VEC_EACH(ranges, const struct code_range, range)
		for (uint32_t i = step_from(graph, range->start); i < step_from(graph, range->end); i++)
			marks[i] = IS_INSIDE;
	VEC_EACH(ranges, const struct code_range, range)
		leave_out_filler(graph, marks, range);
	good = walk(graph, marks, NULL) && choose_starts(graph, marks, starts);
	vec_free(&memory);
	return good;
}

bool flow_find_starts(struct module *module, const struct vec *ranges, bool is_optimised, struct vec *starts)
{
	uintptr_t lowest = UINTPTR_MAX;
	const struct function *function;
	size_t before = starts->size;

	VEC_EACH(ranges, const struct code_range, range)
		lowest = MIN(lowest, range->start);
	if (!ranges->size)
		return true;
	function = is_optimised && module_holds(module, lowest) ? function_at(module, lowest) : NULL;
	if (function && !find_in_function(module, function, ranges, starts))
		return false;
	/* No jump leads to code that only an exception reaches. */
	return starts->size > before || vec_append(starts, &lowest, sizeof lowest);
}

struct jump_search {
	uintptr_t address;
	bool found;
};

static void compare_target(void *context, uintptr_t target)
{
	struct jump_search *search = context;

	search->found |= target == search->address;
}

bool flow_jumps_to(struct module *module, const struct vec *ranges, uintptr_t address)
{
	struct jump_search search = {address};

	VEC_EACH(ranges, const struct code_range, range) {
		struct code_view code = module_text(module, range->start, range->end - range->start);

		/* Only jumps that leave the code are reported. */
		if (address - code.address < code.size) {
			code = code_from(code, address - code.address);
			code = code_from(code, instruction_length(code));
		}
		if (code.size)
			arch_scan_function(code, NULL, 0, compare_target, &search);
	}
	return search.found;
}
