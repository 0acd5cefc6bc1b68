#include "report/views/views.h"

#include "report/views/count.h"
#include "report/views/heap.h"
#include "report/views/inject.h"
#include "report/views/latency.h"
#include "report/views/list.h"
#include "report/views/load.h"
#include "report/views/record.h"
#include "report/views/stacks.h"
#include "report/views/trace.h"

const struct view *const views[MODES] = {
	[MODE_COUNT] = &count_view,   [MODE_LATENCY] = &latency_view, [MODE_TRACE] = &trace_view,
	[MODE_STACKS] = &stacks_view, [MODE_RECORD] = &record_view,   [MODE_INJECT] = &inject_view,
	[MODE_LOAD] = &load_view,     [MODE_LIST] = &list_view,	      [MODE_HEAP] = &heap_view,
};
