#include "core/unwind/made_code.h"

#include "base/hash_map.h"
#include "base/sparse_memory.h"
#include "base/util.h"

#ifdef AGENT
#define BUCKETS 1024 /* they count towards the megabyte that may stay in a process */
#else
#define BUCKETS 8192
#endif

/* By the span of DETOUR_MAX bytes that code starts in, so neighbours touch few pages of this. */
static struct made_code *buckets[BUCKETS];

bool hops_in_modules;
static bool has_removed;

static struct hash_map shapes; /* rows, by their hash */

static struct made_code **bucket_of(uintptr_t address)
{
	return &buckets[address / DETOUR_MAX % BUCKETS];
}

static const struct detour_row *shared_rows(const struct detour_rows *rows)
{
	size_t size = rows->count * sizeof *rows->all;
	uint64_t *known = hash_map_put(&shapes, hash_long(HASH_SEED, rows->all, size) | 1);
	void *copy;

	if (!known || *known)
		return known ? (const struct detour_row *)*known : NULL;
	copy = allocate_for_good(align_up(size, sizeof(void *)));
	*known = (uintptr_t)copy;
	return copy ? memcpy(copy, rows->all, size) : NULL;
}

static bool add(struct made_code code)
{
	struct made_code *added = code.rows ? allocate_for_good(sizeof *added) : NULL;

	if (!added)
		return false;
	*added = code;
	added->next = *bucket_of(code.start);
	STORE(*bucket_of(code.start), added);
	return true;
}

bool made_code_add_detour(uintptr_t start, size_t size, uintptr_t origin, const struct detour_rows *rows)
{
	return add((struct made_code){
		.start = start, .origin = origin, .rows = shared_rows(rows), .size = size, .row_count = rows->count});
}

/* A library that comes and goes takes the same entries again. */
bool made_code_add_hop(uintptr_t start, uintptr_t origin, bool in_module)
{
	static const struct detour_row unchanged;

	if (in_module)
		STORE(hops_in_modules, true);
	for (struct made_code *code = *bucket_of(start); has_removed && code; code = code->next) {
		if (code->start == start && code->origin == origin && code->rows == &unchanged) {
			code->in_module = in_module;
			STORE(code->size, ARCH_HOP_SIZE);
			return true;
		}
	}
	return add((struct made_code){.start = start,
				      .origin = origin,
				      .rows = &unchanged,
				      .size = ARCH_HOP_SIZE,
				      .row_count = 1,
				      .in_module = in_module});
}

void made_code_remove(uintptr_t start)
{
	struct made_code *code = made_code_find(start);

	has_removed = true;
	if (code)
		STORE(code->size, 0);
}

struct made_code *made_code_find(uintptr_t pc)
{
	for (size_t back = 0; back <= DETOUR_MAX; back += DETOUR_MAX)
		for (struct made_code *code = LOAD(*bucket_of(pc - back)); code; code = code->next)
			if (pc - code->start < LOAD(code->size))
				return code;
	return NULL;
}

const struct detour_row *made_code_row(const struct made_code *code, uintptr_t pc)
{
	const struct detour_row *row = code->rows + code->row_count - 1;

	while (row->offset > pc - code->start)
		row--;
	return row;
}
