/* Names the frames of the collected stacks, merges those that then read the same, and ranks them. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "report/calltree.h"
#include "report/reporter.h"

struct namer {
	struct reporter *reporter;
	struct calltree tree;
	struct map names; /* by frame */
};

static uint32_t name_frame(struct namer *namer, struct stack_frame frame)
{
	const struct session *session = namer->reporter->session;
	const struct stack_module *shared = session_data(session, (uint32_t)frame.module, sizeof *shared);
	struct stack_module module = shared ? *shared : (struct stack_module){0};
	uint64_t *known = map_put(&namer->names, hash_bytes(HASH_SEED, &frame, sizeof frame) | 1);
	char path[STRING_SIZE], name[STRING_SIZE];

	if (!known || *known)
		return known ? *known : 0;
	session_string(session, module.path, path);
	/* A return address may lie just past its function's end. */
	if (!shared || !namer->reporter->name_frame(path, &module, frame.address - 1, name, sizeof name))
		snprintf(name, sizeof name, "0x%" PRIx64, frame.address - module.bias);
	return *known = calltree_function(&namer->tree, file_name(path), name);
}

static void add_stack(struct namer *namer, uint32_t offset, const struct stack *shared)
{
	struct stack head = *shared; /* the process may still change it */
	const struct session *session = namer->reporter->session;
	const struct stack *stack =
		session_data(session, offset, sizeof head + head.depth * sizeof(struct stack_frame));
	char module[STRING_SIZE], name[STRING_SIZE];
	struct calltree *tree = &namer->tree;
	uint32_t node = 0;

	if (!stack || head.depth > STACK_DEPTH_MAX || head.function >= FUNCTIONS_MAX)
		return;
	if (head.cut)
		node = calltree_child(tree, node, calltree_name(tree, "[deeper]"));
	while (head.depth--)
		node = calltree_child(tree, node, name_frame(namer, stack->frames[head.depth]));
	session_string(session, session->shared->functions[head.function].module, module);
	session_string(session, session->shared->functions[head.function].name, name);
	node = calltree_child(tree, node, calltree_function(tree, module, name));
	calltree_node(tree, node)->self += head.count;
}

/* Each stack is visited once, even if the links were made to go round. */
static void add_stacks(struct namer *namer)
{
	const struct session *session = namer->reporter->session;
	struct map visited = {0};

	for (size_t bucket = 0; bucket < BUCKETS; bucket++) {
		const struct stack *stack;
		uint64_t *seen;

		for (uint32_t at = LOAD(session->shared->stack_buckets[bucket]);
		     (stack = session_data(session, at, sizeof *stack)) && (seen = map_put(&visited, at)) && !(*seen)++;
		     at = stack->next)
			add_stack(namer, at, stack);
	}
	map_free(&visited);
}

static int by_falling_self(const void *a, const void *b)
{
	return COMPARE((*(const struct node *const *)b)->self, (*(const struct node *const *)a)->self);
}

static void print_ranked(const struct calltree *tree, struct out *out, size_t top)
{
	uint64_t whole = calltree_node(tree, 0)->total;
	struct vec ranked = {0};
	size_t count;

	VEC_EACH(&tree->nodes, const struct node, node)
		if (node->self && !vec_append(&ranked, &node, sizeof(struct node *)))
			out->error = ENOMEM;
	vec_sort(&ranked, sizeof(struct node *), by_falling_self);
	count = VEC_COUNT(&ranked, struct node *);
	for (size_t i = 0; i < MIN(count, top); i++) {
		const struct node *node = *VEC_AT(&ranked, const struct node *, i);
		unsigned share = (unsigned)((double)node->self / (double)MAX(whole, node->self) * 1000 + 0.5);

		out_printf(out, "%" PRIu64 " calls (%u.%u%%)\n", node->self, share / 10, share % 10);
		for (; node != tree->nodes.data; node = calltree_node(tree, node->parent)) {
			out_printf(out, "    ");
			out_name(out, AS_TEXT, calltree_text(tree, node->name));
			out_printf(out, "\n");
		}
		out_printf(out, "\n");
	}
	out_printf(out, "%" PRIu64 " calls from %zu stacks%s\n", whole, count,
		   count > top ? "; --top N shows more" : "");
	vec_free(&ranked);
}

void stacks_print(struct reporter *reporter)
{
	const struct options *options = reporter->options;
	struct namer namer = {reporter};
	char title[120];

	if (calltree_start(&namer.tree))
		add_stacks(&namer);
	snprintf(title, sizeof title, "Callers of %.80s%s", VEC_AT(&options->specs, struct spec, 0)->text,
		 options_spec_count(options) > 1 ? " and others" : "");
	if (!namer.tree.nodes.size || !calltree_finish(&namer.tree))
		reporter->out.error = ENOMEM;
	else if (options->format == FORMAT_FOLDED)
		calltree_print_folded(&namer.tree, &reporter->out);
	else if (options->format == FORMAT_SVG)
		calltree_print_svg(&namer.tree, &reporter->out, title, false);
	else
		print_ranked(&namer.tree, &reporter->out, options->top);
	if (namer.tree.full)
		out_printf(reporter->notes, "probe: some stacks are cut short, since a tree holds at most %d frames\n",
			   CALLTREE_NODES_MAX);
	calltree_free(&namer.tree);
	map_free(&namer.names);
}
