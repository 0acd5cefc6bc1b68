#include "report/stored_stacks.h"

#include <errno.h>

#include "report/totals.h"

bool stored_stack_read(const struct channel *channel, const struct catalog *catalog, shared_offset id,
		       struct stored_stack *stack)
{
	struct stack *shared = channel_at(channel, id, sizeof *shared);

	if (!shared)
		return false;
	*stack =
		(struct stored_stack){id, LOAD(shared->function), LOAD(shared->depth), shared->payload, shared->frames};
	return stack->depth <= STACK_DEPTH_MAX && stack->function < LOAD(catalog->function_count) &&
	       channel_at(channel, id, sizeof *shared + stack->depth * sizeof *shared->frames);
}

/* The links may have been made to go round. */
void stored_stacks_each(const struct gathering *gathering, shared_offset root, stack_visitor *visit)
{
	struct reporter *reporter = gathering->reporter;
	struct hash_map visited = {0};
	struct vec waiting = {0};
	bool enough = vec_append(&waiting, &root, sizeof root);

	while (enough && waiting.size) {
		shared_offset id = *VEC_AT(&waiting, shared_offset, VEC_COUNT(&waiting, shared_offset) - 1);
		const struct stack *shared = channel_at(gathering->channel, id, sizeof *shared);
		struct stored_stack stack;

		waiting.size -= sizeof id;
		if (!shared || (*total_at(reporter, &visited, id))++)
			continue;
		if (stored_stack_read(gathering->channel, reporter->catalog, id, &stack))
			visit(gathering, &stack);
		enough = vec_append(&waiting, shared->branches, sizeof shared->branches);
	}
	if (!enough)
		reporter->out.error = ENOMEM;
	hash_map_free(&visited);
	vec_free(&waiting);
}
