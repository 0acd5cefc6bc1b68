#include "agent/methods/latency.h"

#include "agent/collect/writer.h"
#include "agent/engine/word_table.h"
#include "agent/runtime/ticks.h"

/* What a call's entry leaves for its end. */
struct timing {
	uint64_t start;
	uint64_t covered; /* as it was then */
	struct histogram *histogram;
	const struct lane *lane; /* NULL if there was no room, and once the call is counted */
};

_Static_assert(sizeof(struct timing) <= METHOD_DATA_SIZE, "a filtered call has room for it");

static ALWAYS_INLINE struct histogram *histogram_of(const struct writer *writer, const struct point *point)
{
	shared_offset *entry = table_entry(writer, point, sizeof *entry);

	return entry ? shared_object(point->collector, entry, sizeof(struct histogram)) : NULL;
}

struct histogram *latency_histogram(const struct writer *writer, const struct point *point)
{
	return histogram_of(writer, point);
}

static ALWAYS_INLINE uint64_t *bucket_at(const struct point *point, const struct histogram *histogram, size_t bucket)
{
	struct octave *octave = link_at(&point->collector->link, histogram->octaves[bucket / HISTOGRAM_STEPS]);

	return &octave->buckets[bucket % HISTOGRAM_STEPS];
}

/* It may be done more than once. */
static ALWAYS_INLINE void write_due_count(const struct point *point, const struct histogram *histogram)
{
	if (__builtin_expect(histogram->due != 0, 1))
		*bucket_at(point, histogram, due_bucket(histogram->due)) = due_count(histogram->due);
}

/*
 * A signal handler may jump out from between any two stores; see on_cut(). In this order that can leave a call among
 * the open ones, but never times it twice or loses it.
 */
static ALWAYS_INLINE void begin_timing(struct timing *timing, const struct lane *lane)
{
	timing->histogram->open++;
	COMPILER_BARRIER();
	timing->lane = lane;
}

/* Once the due count is written, and the bucket's octave exists. */
static ALWAYS_INLINE void end_timing(const struct point *point, struct histogram *histogram, struct timing *timing,
				     size_t bucket, uint64_t ticks)
{
	uint64_t due = histogram_due(bucket, *bucket_at(point, histogram, bucket) + 1);

	histogram->max = MAX(histogram->max, ticks);
	COMPILER_BARRIER();
	timing->lane = NULL;
	STORE(histogram->due, due);
	COMPILER_BARRIER();
	histogram->open--;
	COMPILER_BARRIER();
}

static ALWAYS_INLINE bool prepare_bucket(const struct point *point, struct histogram *histogram, size_t bucket)
{
	if (!shared_object(point->collector, &histogram->octaves[bucket / HISTOGRAM_STEPS], sizeof(struct octave)))
		return false;
	write_due_count(point, histogram);
	return true;
}

void latency_end_pair(const struct writer *writer, const struct point *point, uint64_t ticks, bool passes)
{
	struct histogram *histogram = histogram_of(writer, point);

	if (histogram && !passes) {
		histogram->open--;
	} else if (histogram && prepare_bucket(point, histogram, histogram_bucket(ticks))) {
		end_timing(point, histogram, &(struct timing){0}, histogram_bucket(ticks), ticks);
		histogram->total += ticks;
	}
}

static OUT_OF_LINE uint64_t *covered_in_coroutine(struct writer *writer, const struct point *point,
						  struct histogram *histogram)
{
	uint64_t *covered =
		word_table_put(&writer->covered, (running_thread()->stack / 16 * FUNCTIONS_MAX + point->function));

	return covered ? covered : &histogram->covered;
}

/* The time that the function's calls on this stack have added to its total. */
static ALWAYS_INLINE uint64_t *covered_by(struct writer *writer, const struct point *point, struct histogram *histogram)
{
	const struct thread *thread = running_thread();

	if (__builtin_expect(!thread->stack, 1))
		return &histogram->covered;
	return thread->goroutine ? thread->goroutine->shared_word : covered_in_coroutine(writer, point, histogram);
}

static ALWAYS_INLINE void open_call(struct writer *writer, const struct point *point, struct timing *timing)
{
	struct histogram *histogram = histogram_of(writer, point);

	if (!histogram)
		return;
	timing->histogram = histogram;
	timing->covered = *covered_by(writer, point, histogram);
	begin_timing(timing, writer->lane);
}

/*
 * What was covered since the entry is the time of recursive calls, which this one holds. But if the last of them began
 * earlier, or they took longer, they ran in coroutines whose switches we do not see.
 */
static ALWAYS_INLINE void add_to_total(struct histogram *histogram, uint64_t *covered, const struct timing *timing,
				       uint64_t ticks)
{
	uint64_t within = *covered - timing->covered;

	if (__builtin_expect(within, 0)) {
		if (covered == &histogram->covered && histogram->last_start < timing->start)
			histogram->crossed++;
		else if (within <= ticks)
			ticks -= within;
	}
	if (covered == &histogram->covered)
		histogram->last_start = timing->start;
	*covered += ticks;
	histogram->total += ticks;
}

/* The call began in another lane: the parent's, in a child of fork(); or that of a goroutine's earlier thread. */
static OUT_OF_LINE bool adopt(const struct point *point, struct timing *timing)
{
	struct writer *writer = timing->lane ? writer_of(point) : NULL;

	if (writer && own_goroutine()) {
		timing->histogram = histogram_of(writer, point);
		return timing->histogram;
	}
	if (writer)
		open_call(writer, point, timing);
	if (!writer || timing->lane != writer->lane)
		return false;
	timing->covered = 0;
	return true;
}

static ALWAYS_INLINE void end_call(const struct point *point, struct timing *timing, uint64_t end, bool is_left)
{
	struct writer *writer = &own_writers()[point->writer];
	/* The counters of two cores may differ by a little. */
	uint64_t ticks = (int64_t)(end - timing->start) < 0 ? 0 : end - timing->start;
	struct histogram *histogram;

	if (__builtin_expect(timing->lane != writer->lane || !timing->lane, 0) && !adopt(point, timing))
		return;
	histogram = timing->histogram;
	if (!prepare_bucket(point, histogram, histogram_bucket(ticks)))
		return;
	end_timing(point, histogram, timing, histogram_bucket(ticks), ticks);
	add_to_total(histogram, covered_by(writer, point, histogram), timing, ticks);
	histogram->left += is_left;
}

static OUT_OF_LINE void open_slowly(const struct point *point, struct timing *timing)
{
	struct writer *writer = writer_of(point);

	if (writer)
		open_call(writer, point, timing);
	timing->start = ticks_now();
}

static OUT_OF_LINE void end_slowly(const struct point *point, struct timing *timing, uint64_t end)
{
	end_call(point, timing, end, false);
}

static OUT_OF_LINE void end_now(const struct point *point, struct timing *timing)
{
	end_slowly(point, timing, ticks_now());
}

/* These two are as short for a call on a goroutine as the next two are on the thread's own stack. */
static OUT_OF_LINE void open_on_other_stack(const struct point *point, struct timing *timing,
					    struct histogram *histogram, uint64_t start)
{
	const struct goroutine *goroutine = running_thread()->goroutine;

	if (!goroutine)
		return open_slowly(point, timing);
	*timing = (struct timing){start, *goroutine->shared_word, histogram, own_writers()[point->writer].lane};
	histogram->open++;
}

static OUT_OF_LINE void end_on_other_stack(const struct point *point, struct timing *timing, uint64_t end)
{
	const struct goroutine *goroutine = running_thread()->goroutine;
	struct histogram *histogram = timing->histogram;
	uint64_t ticks = end - timing->start, *covered = goroutine ? goroutine->shared_word : NULL;
	size_t bucket = bucket_of_number(ticks);

	if (!covered || *covered != timing->covered || bucket >= HISTOGRAM_BUCKETS ||
	    !histogram->octaves[bucket / HISTOGRAM_STEPS])
		return end_slowly(point, timing, end);
	write_due_count(point, histogram);
	end_timing(point, histogram, timing, bucket, ticks);
	*covered += ticks;
	histogram->total += ticks;
}

/* These two do the usual case with no stack frame. The clock comes first, since it waits for the loads before it. */
static void on_entry(struct probe_hit *hit, void *data)
{
	const struct point *point = data;
	struct timing *timing = probe_call_data(hit);
	const struct lane *lane;
	struct histogram *histogram;
	shared_offset offset;
	uint64_t start;

	if (__builtin_expect(ticks_come_from_kernel, 0))
		return open_slowly(point, timing);
	start = arch_ticks();
	lane = own_writers()[point->writer].lane;
	offset = lane ? lane->tables[point->segment] : 0;
	offset = offset ? ((const shared_offset *)link_at(&point->collector->link, offset))[point->slot] : 0;
	if (__builtin_expect(!offset, 0))
		return open_slowly(point, timing);
	histogram = link_at(&point->collector->link, offset);
	if (__builtin_expect(running_thread()->stack != 0, 0))
		return open_on_other_stack(point, timing, histogram, start);
	timing->start = start;
	timing->covered = histogram->covered;
	timing->histogram = histogram;
	begin_timing(timing, lane);
}

static void on_return(struct probe_hit *hit, void *data)
{
	const struct point *point = data;
	struct timing *timing = probe_call_data(hit);
	struct histogram *histogram;
	uint64_t end, ticks;
	size_t bucket;

	if (__builtin_expect(ticks_come_from_kernel, 0))
		return end_now(point, timing);
	end = arch_ticks();
	histogram = timing->histogram;
	if (!timing->lane || timing->lane != own_writers()[point->writer].lane)
		return end_slowly(point, timing, end);
	if (__builtin_expect(running_thread()->stack != 0, 0))
		return end_on_other_stack(point, timing, end);
	write_due_count(point, histogram);
	ticks = end - timing->start;
	bucket = bucket_of_number(ticks);
	/* Two cores' counters may differ by a little, and a negative time is past the last bucket. */
	if (__builtin_expect(bucket >= HISTOGRAM_BUCKETS || !histogram->octaves[bucket / HISTOGRAM_STEPS] ||
				     histogram->covered != timing->covered,
			     0))
		return end_slowly(point, timing, end);
	end_timing(point, histogram, timing, bucket, ticks);
	histogram->last_start = timing->start;
	histogram->covered += ticks;
	histogram->total += ticks;
}

static void on_left(struct probe_hit *hit, void *point)
{
	end_call(point, probe_call_data(hit), ticks_now(), true);
}

static void on_cut(struct probe_hit *hit, void *data)
{
	const struct point *point = data;
	struct timing *timing = probe_call_data(hit);
	uint64_t now = ticks_now();

	if (!timing->lane || timing->lane != own_writers()[point->writer].lane)
		return;
	if (!timing->start)
		timing->start = now;
	end_call(point, timing, now, true);
}

static void open_filtered(const struct passed_call *call)
{
	((struct timing *)call->data)->start = call->start_ticks;
	open_call(call->writer, call->point, call->data);
}

static void discard(const struct passed_call *call)
{
	struct timing *timing = call->data;

	if (timing->lane == call->writer->lane || (own_goroutine() && adopt(call->point, timing)))
		timing->histogram->open--;
}

static void count_inlined(struct probe_hit *hit, void *point)
{
	const struct writer *writer = writer_of(point);
	struct histogram *histogram = writer ? histogram_of(writer, point) : NULL;

	(void)hit;
	if (histogram)
		histogram->inlined++;
}

static void take(const struct passed_call *call)
{
	if (call->point->entry_only)
		count_inlined(call->hit, (void *)call->point);
}

static void take_return(const struct passed_call *call)
{
	end_call(call->point, call->data, call->end_ticks, call->is_left);
}

const struct method latency_method = {
	.on_entry = on_entry,
	.on_return = on_return,
	.on_left = on_left,
	.on_cut = on_cut,
	.on_entry_only = count_inlined,
	.call_data_size = sizeof(struct timing),
	.take = take,
	.take_return = take_return,
	.open = open_filtered,
	.discard = discard,
	.reads_clock = true,
};
