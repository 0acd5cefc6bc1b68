#include "agent/methods/collectors.h"

#include <errno.h>

#include "agent/engine/process_state.h"
#include "agent/methods/count.h"
#include "agent/methods/heap.h"
#include "agent/methods/inject.h"
#include "agent/methods/latency.h"
#include "agent/methods/record.h"
#include "agent/methods/stacks.h"
#include "agent/runtime/ticks.h"
#include "core/hit/hazards.h"

struct collector collectors[COLLECTORS_MAX];

static const struct method trace_method = {.sends_values = true, .reads_clock = true};
static const struct method stack_trace_method = {
	.sends_values = true, .reads_clock = true, .needs_frames = true, .needs_full_path = true};
static const struct method list_method = {.counts_in_detour = true};
static const struct method load_method;

static const struct method *const methods[MODES] = {
	[MODE_COUNT] = &count_method,	[MODE_LATENCY] = &latency_method, [MODE_TRACE] = &trace_method,
	[MODE_STACKS] = &stacks_method, [MODE_RECORD] = &record_method,	  [MODE_INJECT] = &inject_method,
	[MODE_LOAD] = &load_method,	[MODE_LIST] = &list_method,	  [MODE_HEAP] = &heap_method,
};

void collectors_note_unprobed(const char *reason)
{
	EACH_OPEN_COLLECTOR(collector)
		link_note_unprobed(&collector->link, NULL, reason);
}

static void report_hazard(enum hazard hazard)
{
	uint32_t bit = 1U << hazard;

	channels_hold();
	EACH_OPEN_COLLECTOR(collector)
		if (!(__atomic_fetch_or(&process_state->hazards[collector->index], bit, __ATOMIC_RELAXED) & bit))
			link_note_hazard(&collector->link, hazard);
	channels_release();
}

struct collector *collector_open(int fd, int segment, int *error)
{
	struct collector *collector = collectors;

	while (collector < collectors + COLLECTORS_MAX && collector->link.header)
		collector++;
	*error = collector < collectors + COLLECTORS_MAX ? link_open(&collector->link, fd, segment) : -EBUSY;
	if (*error)
		return NULL;
	on_hazard = report_hazard;
	ticks_come_from_kernel |= collector->link.settings.uses_system_clock;
	collector->index = collector - collectors;
	collector->method = methods[collector->link.settings.mode];
	if (collector->method == &trace_method && collector->link.settings.wants_stacks)
		collector->method = &stack_trace_method;
	collector->needs_frames = collector->method->needs_frames;
	STORE(collector->is_open, true);
	return collector;
}

struct collector *collector_of(uint64_t token)
{
	EACH_OPEN_COLLECTOR(collector)
		if (collector->link.settings.token == token)
			return collector;
	return NULL;
}
