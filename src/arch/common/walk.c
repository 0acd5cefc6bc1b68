#include "arch/common/walk.h"

#define WALK_MAX 8192 /* instructions */
#define INSTRUCTION_BYTES 16

int walk_handler(code_reader *read, walk_runner *run, const void *start, size_t point_size)
{
	struct walk walk = {.read = read, .point_size = point_size};
	int need = run(&walk, start);

	for (size_t at = 0; need != PATH_FULL && at < walk.pending.size; at += point_size) {
		int more = run(&walk, (const char *)walk.pending.data + at);

		need = MAX(need, more);
	}
	hash_map_free(&walk.seen);
	vec_free(&walk.pending);
	return need;
}

bool walk_later(struct walk *walk, const void *point)
{
	return vec_append(&walk->pending, point, walk->point_size);
}

enum visit walk_visit(struct walk *walk, uint64_t key)
{
	uint64_t *seen = hash_map_put(&walk->seen, key);

	if (!seen || walk->seen.count > WALK_MAX)
		return VISIT_TOO_MANY;
	return (*seen)++ ? VISIT_AGAIN : VISIT_FIRST;
}

struct search_point {
	uintptr_t address;
	struct passage (*examine)(struct code_view code);
};

static int search_run(struct walk *walk, const void *start)
{
	struct search_point point = *(const struct search_point *)start;
	struct passage passage = {.falls_through = true};

	for (uintptr_t at = point.address; at && passage.falls_through && walk_visit(walk, at) == VISIT_FIRST;
	     at += passage.length) {
		uint8_t bytes[INSTRUCTION_BYTES];

		passage = point.examine((struct code_view){bytes, walk->read(at, bytes, sizeof bytes), at});
		if (passage.is_sought)
			return PATH_FULL;
		if (passage.target)
			walk_later(walk, &(struct search_point){passage.target, point.examine});
	}
	return PATH_MINIMAL;
}

bool walk_finds(probe_handler *handler, code_reader *read, struct passage (*examine)(struct code_view code))
{
	struct search_point start = {(uintptr_t)handler, examine};

	return walk_handler(read, search_run, &start, sizeof start) == PATH_FULL;
}
