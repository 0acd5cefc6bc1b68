#include "core/hit/run_hooks.h"

#include "base/sparse_memory.h"
#include "core/hit/return_stubs.h"
#include "core/hit/usdt_args.h"

void miss_site(struct thread *thread, const struct hot_site *site, enum hit_phase phase)
{
	bool outermost = thread_peek(thread);

	EACH_HOOK_OF_SITE((const struct site *)site, hook)
		if (hook_is_live(hook) && !hook->group->assists && !hook->group->probe->replaces &&
		    (phase == HIT_ENTRY || (phase == HIT_RETURN && hook->hot.on_return)))
			probe_miss(hook->group->probe);
	thread_end_peek(thread, outermost);
}

void run_handler(struct frame *frame, const struct hook *hook, probe_handler *handler, const uint8_t *path,
		 void *call_data)
{
	frame->state.hook = &hook->hot;
	frame->state.declined = false;
	frame->hit.call_data = call_data;
	if (hook->group->markers && frame->state.phase == HIT_ENTRY)
		call_full(frame, run_at_marker, hook->hot.data);
	else if (LOAD(*path) > ARCH_INTEGER_PATH)
		call_full(frame, handler, hook->hot.data);
	else
		handler(&frame->hit, hook->hot.data);
}

void run_unrecorded(struct frame *frame, const struct hook *hook, probe_handler *handler, const uint8_t *path)
{
	_Alignas(16) uint64_t call_data[PROBE_CALL_DATA_MAX / 8];

	zero_words(call_data, (uint16_t)hook->hot.key - RECORD_SIZE);
	run_handler(frame, hook, handler, path, call_data);
}

static void fetch_counters(struct probe_hit *hit, void *probe)
{
	const struct probe_opts *opts = &((struct probe *)probe)->opts;

	hit->call_data = opts->thread_counters(opts->counters_data);
}

void hit_count(struct frame *frame, struct thread *thread, const struct hook *hook)
{
	struct probe *probe = hook->group->probe;
	uint64_t *counters = thread->hot.counters[probe->counter_set];

	if (!counters) {
		call_once_a_thread(frame, fetch_counters, probe);
		counters = frame->hit.call_data;
		if (thread_may_keep_counters())
			thread->hot.counters[probe->counter_set] = counters;
	}
	if (counters)
		counters[hook->counter]++;
	else
		probe_miss(probe);
}

static uintptr_t chain_of(struct frame *frame, const struct call *call)
{
	return call->chain ? call->chain : frame_return_address(frame);
}

static void open_call(struct frame *frame, struct thread *thread, struct call *call)
{
	uintptr_t return_address = chain_of(frame, call);

	call->opened = true;
	call->marks_loop = false;
	call->repeats = returns_through(return_address, frame->state.site);
	if (call->chain) {
		call->stub = call->repeats ? 0 : return_stub_to_keep(return_address, frame->state.site);
	} else {
		call->stub = call->repeats || call->is_guarded ? 0 : return_stub(return_address, frame->state.site);
		if (call->stub || !returns_have_ended())
			calls_enter(thread, frame_call_sp(frame), return_slot_at(return_address));
	}
	call->base = thread->hot.top;
}

static void enter_with_return(struct frame *frame, struct thread *thread, const struct hook *hook, struct call *call)
{
	struct probe *probe = hook->group->probe;
	char *data;

	if (!call->opened)
		open_call(frame, thread, call);
	if (call->stub && calls_drop_twin(thread, frame_call_sp(frame), hook->hot.key))
		hook_note_doubt(hook, DOUBT_TWINS);
	data = call->stub ? calls_push(thread, frame_call_sp(frame), hook->hot.key) : NULL;
	if (data) {
		run_handler(frame, hook, hook->hot.on_entry, &probe->entry_path, data);
		if (frame->state.declined)
			thread->hot.top = data;
		return;
	}
	if (call->repeats)
		hook_note_doubt(hook, DOUBT_CYCLE);
	else
		probe_miss(probe);
	run_unrecorded(frame, hook, probe->on_lone_entry ? probe->on_lone_entry : hook->hot.on_entry,
		       &probe->entry_path);
}

/* A call has this site's stub for its return address from its first pass on. */
static bool is_later_pass(struct frame *frame, struct thread *thread, const struct hook *hook, struct call *call)
{
	if (!call->opened && returns_through(chain_of(frame, call), frame->state.site))
		return true;
	if (!call->opened)
		open_call(frame, thread, call);
	if (!call->stub && !call->repeats && !hook->hot.on_return)
		probe_miss(hook->group->probe);
	call->marks_loop = call->stub;
	return !call->stub && (call->repeats || !hook->hot.on_return);
}

void run_entries(struct frame *frame, struct thread *thread, const struct site *site, struct call *call)
{
	bool counted = false;

	EACH_HOOK_OF_SITE(site, hook) {
		struct probe *probe = hook->group->probe;

		if (!hook_is_live(hook) || probe->replaces || hook->group->assists ||
		    (hook->skips_loop && is_later_pass(frame, thread, hook, call)))
			continue;
		if (probe->counter_set)
			hit_count(frame, thread, hook);
		else if (probe->counts)
			counted = true;
		else if (hook->hot.on_return)
			enter_with_return(frame, thread, hook, call);
		else
			run_unrecorded(frame, hook, hook->hot.on_entry, &probe->entry_path);
	}
	if (counted)
		thread->hot.counters[0][site->hot.id]++;
}
