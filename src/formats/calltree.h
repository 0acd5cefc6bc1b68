/* Call paths merged into a tree, which `stacks` and `report` print as folded stacks or as a flame graph. */
#pragma once

#include "base/hash_map.h"
#include "formats/writer.h"

#define CALLTREE_NODES_MAX (1 << 22)

/* Node 0 is the root. A child comes after its parent. */
struct call_node {
	uint32_t parent, child, sibling;
	uint32_t name;
	uint64_t calls, unfinished;
	uint64_t self, total; /* samples or nanoseconds */
};

struct calltree {
	struct vec nodes, names;
	struct hash_map children, name_offsets;
	bool full;	  /* some paths were cut short at the limit */
	const char *unit; /* of the weights, unless they are times; NULL for calls */
};

/* Adds the root. Returns false if memory is out. */
static inline bool calltree_start(struct calltree *tree)
{
	return VEC_PUSH(&tree->nodes, struct call_node);
}

uint32_t calltree_name(struct calltree *tree, const char *name);
uint32_t calltree_function(struct calltree *tree, const char *module, const char *name);

/* Finds or adds a child. When the tree is full, returns the parent. */
uint32_t calltree_child(struct calltree *tree, uint32_t parent, uint32_t name);

/* Sums each node's total, and links the children by falling total. Returns false if memory is out. */
bool calltree_finish(struct calltree *tree);

/* The node after this one, parents first, keeping *depth; 0 at the end. */
uint32_t calltree_next(const struct calltree *tree, uint32_t node, bool into_children, size_t *depth);

void calltree_print_folded(const struct calltree *tree, struct out *out);
void calltree_free(struct calltree *tree);

static inline struct call_node *calltree_node(const struct calltree *tree, uint32_t node)
{
	return VEC_AT(&tree->nodes, struct call_node, node);
}

static inline const char *calltree_text(const struct calltree *tree, uint32_t name)
{
	return name ? (const char *)tree->names.data + name - 1 : "?";
}
