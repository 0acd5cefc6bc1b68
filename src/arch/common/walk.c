#include "arch/common/walk.h"

#define WALK_MAX 8192 /* instructions */

int walk_handler(code_reader *read, walk_runner *run, const void *start, size_t point_size)
{
	struct walk walk = {.read = read, .point_size = point_size};
	int need = run(&walk, start);

	for (size_t at = 0; need != PATH_FULL && at < walk.pending.size; at += point_size) {
		int more = run(&walk, (const char *)walk.pending.data + at);

		need = MAX(need, more);
	}
	map_free(&walk.seen);
	vec_free(&walk.pending);
	return need;
}

bool walk_later(struct walk *walk, const void *point)
{
	return vec_append(&walk->pending, point, walk->point_size);
}

enum visit walk_visit(struct walk *walk, uint64_t key)
{
	uint64_t *seen = map_put(&walk->seen, key);

	if (!seen || walk->seen.count > WALK_MAX)
		return VISIT_TOO_MANY;
	return (*seen)++ ? VISIT_AGAIN : VISIT_FIRST;
}
