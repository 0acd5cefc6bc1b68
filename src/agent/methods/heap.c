#include "agent/methods/heap.h"

#include "agent/collect/evaluate.h"
#include "agent/collect/stack_ids.h"
#include "agent/engine/process_state.h"
#include "language/operations.h"
#include "query/allocators.h"
#include "session/heap_events.h"

/* A call that is further down than this from an open one is on another stack. */
#define NESTING_BYTES_MAX (64 << 10)

/* `probe` has read the ring last, and taking a number waits for every store before it. */
#define PREFETCH_BYTES 512

/*
 * One call of a function that allocates. Only a thread's outermost one counts, since new calls malloc, and so may
 * realloc or a wrapper. The writer's `sp` and `stack` say where that call is, and `sp` is 0 if there is none.
 */
struct allocation {
	uint64_t columns[HEAP_COLUMNS];
	uintptr_t sp;
	uint8_t known; /* a bit for each column */
	bool is_outermost;
	struct saved_values saved; /* at most one for each column */
};

static ALWAYS_INLINE void set_column(struct allocation *call, size_t column, uint64_t value)
{
	call->columns[column] = value;
	call->known |= 1 << column;
}

static OUT_OF_LINE void evaluate_columns(struct probe_hit *hit, const struct point *point, struct writer *writer,
					 const struct step *step, struct allocation *call)
{
	struct put_value values[HEAP_COLUMNS];
	struct evaluation evaluation = {
		.hit = hit, .point = point, .writer = writer, .saved = &call->saved, .put_at = (char *)values};

	if (point->question->event_bytes > sizeof values || point->question->saved_count > HEAP_COLUMNS)
		return;
	evaluate(&evaluation, step);
	for (const struct put_value *value = values; (const char *)value < evaluation.put_at; value++)
		set_column(call, value->column, value->bits);
}

/* Most columns are an argument or the result as it stands, and need no evaluation. */
static ALWAYS_INLINE void read_columns(struct probe_hit *hit, const struct point *point, struct writer *writer,
				       size_t first_step, struct allocation *call)
{
	const struct step *step = steps_of(point->question) + first_step;

	for (; step->operation == OP_PUT_NUMBER && step->flags & A_IS_ARGUMENT; step++)
		set_column(call, step->value, hit->arg[step->a]);
	for (; step->operation == OP_RESULT && step[1].operation == OP_PUT_NUMBER; step += 2)
		set_column(call, step[1].value, probe_retval(hit));
	if (step->operation != OP_PASS)
		evaluate_columns(hit, point, writer, step, call);
}

/* A thread that gets a later number finds this thread's earlier events in the ring; see ledger_end_round(). */
static ALWAYS_INLINE void send(struct writer *writer, const struct point *point, struct heap_event event)
{
	struct lane *lane = writer->lane;

	if (lane->head + sizeof event > writer->limit && !ring_make_room(writer, point->collector, sizeof event))
		return;
	__builtin_prefetch(writer->ring + ((lane->head + PREFETCH_BYTES) & writer->ring_mask), 1);
	event.number = __atomic_add_fetch(&process_state->heap_events, 1, __ATOMIC_ACQ_REL);
	*(struct heap_event *)(writer->ring + (lane->head & writer->ring_mask)) = event;
	STORE(lane->head, lane->head + sizeof event);
}

_Static_assert(RING_BYTES_MAX % sizeof(struct heap_event) == 0, "no event wraps around a ring");

static void send_resizing(struct writer *writer, const struct point *point, uint64_t block, enum heap_event_kind kind)
{
	shared_offset lane = ((char *)writer->lane - (char *)point->collector->link.header) / SHARED_UNIT;

	if (block)
		send(writer, point, (struct heap_event){.address = block, .origin = lane, .kind = kind});
}

/* delete and then free may tell of one block. Nobody can have got it in between, so the second is ignored. */
static void on_free(struct probe_hit *hit, void *point)
{
	struct writer *writer = writer_of(point);
	struct allocation call;

	if (!writer)
		return;
	call.known = call.saved.present = 0;
	read_columns(hit, point, writer, 0, &call);
	if (!call.known)
		count_dropped(((const struct point *)point)->collector);
	else if (call.columns[0])
		send(writer, point, (struct heap_event){.address = call.columns[0], .kind = HEAP_FREED});
}

static void on_entry(struct probe_hit *hit, void *point)
{
	struct allocation *call = probe_call_data(hit);
	struct writer *writer = writer_of(point);
	uint64_t missed = LOAD(((const struct point *)point)->collector->link.header->missed);

	if (!writer)
		return;
	call->sp = (uintptr_t)hit->stack_args;
	/* A hit that was missed since may be the return of the call that seems open. */
	if (writer->sp - call->sp < NESTING_BYTES_MAX && writer->stack == running_thread()->stack &&
	    writer->missed == missed)
		return;
	writer->missed = missed;
	call->is_outermost = true;
	writer->sp = call->sp;
	writer->stack = running_thread()->stack;
	call->columns[HEAP_COUNT] = 1;
	read_columns(hit, point, writer, 0, call);
	send_resizing(writer, point, call->columns[HEAP_OLD_BLOCK], HEAP_RESIZING);
}

/* Returns whether the calls inside this one were left out. */
static ALWAYS_INLINE bool end_outermost(struct writer *writer, const struct allocation *call)
{
	if (writer->sp != call->sp)
		return false;
	writer->sp = 0;
	return true;
}

static void on_return(struct probe_hit *hit, void *data)
{
	struct allocation *call = probe_call_data(hit);
	const struct point *point = data;
	struct writer *writer = call->sp ? writer_of(point) : NULL;
	struct heap_event event;
	bool overflows;

	if (!writer)
		return;
	if (!call->is_outermost) {
		/* What follows a failure is the program's again: a new_handler, or an exception. */
		if (!probe_retval(hit))
			writer->sp = 0;
		return;
	}
	event.kind = end_outermost(writer, call) ? HEAP_ALLOCATED : HEAP_ALLOCATED_OR_KNOWN;
	read_columns(hit, point, writer, point->question->return_at, call);
	if (~call->known & (1 << HEAP_SIZE | 1 << HEAP_NEW_BLOCK))
		return count_dropped(point->collector);
	overflows = __builtin_mul_overflow(call->columns[HEAP_SIZE], call->columns[HEAP_COUNT], &event.size);
	event.address = call->columns[HEAP_NEW_BLOCK];
	/* To resize to nothing is to free. */
	if (!event.address && (event.size || overflows))
		send_resizing(writer, point, call->columns[HEAP_OLD_BLOCK], HEAP_NOT_RESIZED);
	event.origin = event.address ? stack_id(hit, point, &writer->lane->stacks) : 0;
	if (event.origin)
		send(writer, point, event);
}

static void on_left(struct probe_hit *hit, void *point)
{
	const struct allocation *call = probe_call_data(hit);
	struct writer *writer = call->is_outermost ? writer_of(point) : NULL;

	if (!writer)
		return;
	end_outermost(writer, call);
	send_resizing(writer, point, call->columns[HEAP_OLD_BLOCK], HEAP_NOT_RESIZED);
}

/* The question of a function that allocates asks for the full path, which a walk needs. */
const struct method heap_method = {
	.on_entry = on_entry,
	.on_return = on_return,
	.on_left = on_left,
	.on_entry_only = on_free,
	.call_data_size = offsetof(struct allocation, saved.values) + HEAP_COLUMNS * sizeof(uint64_t),
	.needs_frames = true,
};
