#include "formats/calltree.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

uint32_t calltree_name(struct calltree *tree, const char *name)
{
	uint64_t *offset = hash_map_put(&tree->name_offsets, hash_bytes(HASH_SEED, name, strlen(name)) | 1);
	size_t end = tree->names.size;

	if (offset && !*offset && end < UINT32_MAX / 2 && vec_append(&tree->names, name, strlen(name) + 1))
		*offset = end + 1;
	return offset ? *offset : 0;
}

/* A bare address means little without its module. */
uint32_t calltree_function(struct calltree *tree, const char *module, const char *name)
{
	char both[300];

	if (!starts_with(name, "0x") || !*module)
		return calltree_name(tree, name);
	snprintf(both, sizeof both, "%.255s:%.40s", module, name);
	return calltree_name(tree, both);
}

uint32_t calltree_child(struct calltree *tree, uint32_t parent, uint32_t name)
{
	uint64_t key = (uint64_t)(parent + 1) << 32 | name, *child;
	size_t count = VEC_COUNT(&tree->nodes, struct call_node);
	uint32_t found = hash_map_get(&tree->children, key);

	if (found)
		return found;
	child = count < CALLTREE_NODES_MAX ? hash_map_put(&tree->children, key) : NULL;
	if (!child ||
	    !vec_append(&tree->nodes, &(struct call_node){.parent = parent, .name = name}, sizeof(struct call_node))) {
		tree->full = true;
		return parent;
	}
	return *child = count;
}

struct ranked {
	uint64_t total;
	uint32_t node;
};

static int by_total(const void *a, const void *b)
{
	return COMPARE(((const struct ranked *)a)->total, ((const struct ranked *)b)->total);
}

bool calltree_finish(struct calltree *tree)
{
	struct vec order = {0};
	bool enough = true;

	for (uint32_t i = VEC_COUNT(&tree->nodes, struct call_node); i--;) {
		struct call_node *node = calltree_node(tree, i);

		node->total += node->self;
		if (i) {
			calltree_node(tree, node->parent)->total += node->total;
			enough &= vec_append(&order, &(struct ranked){node->total, i}, sizeof(struct ranked));
		}
	}
	enough = enough && vec_sort(&order, sizeof(struct ranked), by_total);
	VEC_EACH(&order, const struct ranked, ranked) {
		struct call_node *node = calltree_node(tree, ranked->node), *parent = calltree_node(tree, node->parent);

		node->sibling = parent->child;
		parent->child = ranked->node;
	}
	vec_free(&order);
	return enough;
}

uint32_t calltree_next(const struct calltree *tree, uint32_t node, bool into_children, size_t *depth)
{
	if (into_children && calltree_node(tree, node)->child) {
		++*depth;
		return calltree_node(tree, node)->child;
	}
	for (; node && !calltree_node(tree, node)->sibling; --*depth)
		node = calltree_node(tree, node)->parent;
	return node ? calltree_node(tree, node)->sibling : 0;
}

void calltree_print_folded(const struct calltree *tree, struct out *out)
{
	struct out path = {0};
	struct vec ends = {0}; /* of each depth's name in the path */
	size_t depth = 0;

	for (uint32_t at = 0; (at = calltree_next(tree, at, true, &depth));) {
		const struct call_node *node = calltree_node(tree, at);

		ends.size = MIN(ends.size, (depth - 1) * sizeof(size_t));
		path.text.size = ends.size ? *VEC_AT(&ends, size_t, VEC_COUNT(&ends, size_t) - 1) : 0;
		out_bytes(&path, ";", depth > 1);
		out_name(&path, AS_FRAME, calltree_text(tree, node->name));
		if (path.error || !vec_append(&ends, &path.text.size, sizeof(size_t)))
			out->error = ENOMEM;
		if (node->self) {
			out_bytes(out, path.text.data, path.text.size);
			out_printf(out, " %" PRIu64 "\n", node->self);
			out_flush_if_full(out);
		}
	}
	vec_free(&path.text);
	vec_free(&ends);
}

void calltree_free(struct calltree *tree)
{
	vec_free(&tree->nodes);
	vec_free(&tree->names);
	hash_map_free(&tree->children);
	hash_map_free(&tree->name_offsets);
}
