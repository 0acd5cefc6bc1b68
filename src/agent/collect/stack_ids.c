#include "agent/collect/stack_ids.h"

#include "agent/collect/code_map.h"
#include "agent/engine/process_state.h"
#include "core/unwind/backtrace.h"

#define BATCH STACK_OUTER_FRAMES
#define GAP(kind) (UINTPTR_MAX - (kind))

_Static_assert(STACK_INNER_FRAMES % BATCH == 0, "the inner frames are whole batches");

/* A stack is walked once for its hash, and again only if it is new. So a hit needs little stack of its own. */
struct pass {
	struct collector *collector;
	struct stack *stack; /* to fill in, or NULL */
	uint64_t hash;
	uint32_t depth;
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
	return ((hash << 23 | hash >> 41) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

static struct stack_frame stored_frame(struct collector *collector, uintptr_t frame)
{
	return frame >= GAP(GAP_SITE) ? (struct stack_frame){GAP(frame), FRAME_FILE_GAP} : frame_at(collector, frame);
}

/* Two hashes run side by side, since each step of one waits for the last. */
static void take(struct pass *pass, const uintptr_t *frames, size_t count)
{
	uint64_t even = pass->hash, odd = mix(HASH_SEED, count % 2 ? frames[count - 1] : 0);

	for (size_t i = 0; i + 1 < count; i += 2) {
		even = mix(even, frames[i]);
		odd = mix(odd, frames[i + 1]);
	}
	for (size_t i = 0; pass->stack && i < count && pass->depth + i < pass->stack->depth; i++)
		pass->stack->frames[pass->depth + i] = stored_frame(pass->collector, frames[i]);
	pass->hash = mix(even, odd);
	pass->depth += count;
}

/* The last batch overwrites the start of the one before, which leaves the outermost frames in two pieces. */
static void take_outer(struct pass *pass, struct walk *walk, uintptr_t frames[BATCH])
{
	size_t count, total = 0;

	do {
		count = walk_frames(walk, frames, BATCH);
		total += count;
	} while (count == BATCH);
	if (total > BATCH)
		take(pass, &(uintptr_t){GAP(GAP_DEEPER)}, 1);
	if (total >= BATCH)
		take(pass, frames + count, BATCH - count);
	take(pass, frames, count);
}

static void run_pass(struct pass *pass, const struct probe_hit *hit, const struct point *point)
{
	uintptr_t frames[BATCH];
	struct walk walk;
	size_t count;

	walk_from_hit(&walk, hit);
	walk.is_for_naming = true;
	if (walk.starts_at_site)
		take(pass, &(uintptr_t){GAP(GAP_SITE)}, 1);
	else if (point->is_enclosed)
		take(pass, (uintptr_t[]){GAP(GAP_SITE), ((const struct frame *)hit)->state.site->address + 1}, 2);
	do {
		count = walk_frames(&walk, frames, BATCH);
		take(pass, frames, count);
	} while (count == BATCH && pass->depth < STACK_INNER_FRAMES);
	if (count == BATCH)
		take_outer(pass, &walk, frames);
	if (walk.is_cut)
		take(pass, &(uintptr_t){GAP(GAP_UNKNOWN)}, 1);
	/* Each process has its own names for such code. */
	if (walk.saw_generated)
		pass->hash = mix(pass->hash, identified_process()->id.pid);
}

static OUT_OF_LINE shared_offset store(const struct probe_hit *hit, const struct point *point, const struct pass *first)
{
	shared_offset id;
	struct stack *stack =
		shared_fill(point->collector, &id, sizeof *stack + first->depth * sizeof(struct stack_frame));

	if (!stack)
		return 0;
	stack->hash = first->hash;
	stack->function = point->function;
	stack->depth = first->depth;
	run_pass(&(struct pass){point->collector, stack}, hit, point);
	return id;
}

shared_offset stack_id(const struct probe_hit *hit, const struct point *point, shared_offset *root)
{
	struct collector *collector = point->collector;
	/* The same addresses mean something else once other modules are loaded. */
	struct pass pass = {.hash = mix(LOAD(collector->modules_hash), point->function)};
	shared_offset *place = root, added = 0;
	struct stack *stack;

	run_pass(&pass, hit, point);
	for (uint64_t bits = pass.hash;; bits <<= STACK_BRANCH_BITS) {
		shared_offset id = LOAD(*place);

		if (!id && !added)
			added = store(hit, point, &pass);
		if (!id && (!added || SWAP_IF(*place, &id, added)))
			return added;
		/* Another process may have added it. */
		if ((uint64_t)id * SHARED_UNIT + sizeof *stack > LOAD(collector->link.mapped) &&
		    !link_cover(&collector->link, 0)) {
			count_dropped(collector);
			return 0;
		}
		stack = link_at(&collector->link, id);
		if (stack->hash == pass.hash)
			return id;
		place = &stack->branches[bits >> (64 - STACK_BRANCH_BITS)];
	}
}
