#include "agent/follow/leave.h"

#include "agent/engine/threads.h"
#include "agent/engine/transaction.h"
#include "agent/follow/go_runtime.h"
#include "agent/follow/tidy.h"
#include "agent/methods/collectors.h"
#include "agent/runtime/loader_view.h"
#include "agent/runtime/own_mappings.h"
#include "agent/runtime/sandbox.h"
#include "base/syscalls.h"
#include "core/hit/site_table.h"
#include "core/modules/module.h"
#include "core/patch/trap_safety.h"
#include "core/process/operation.h"

static struct {
	uint64_t token;		/* of the session that it was made for */
	struct vec ranges;	/* of struct agent_range */
	struct vec hops;	/* of uintptr_t: those in the program's padding */
	bool is_whole, patched; /* nothing is missing from it; some patch stands */
	bool has_trapped;
} listing;

static void add_range(uintptr_t start, uintptr_t end, void *unused)
{
	(void)unused;
	listing.is_whole &= vec_append(&listing.ranges, &(struct agent_range){start, end}, sizeof(struct agent_range));
}

static void add_site(struct site *site, void *unused)
{
	(void)unused;
	listing.patched |= site->patch.length;
	listing.has_trapped |= site->trapped;
	for (const struct detour *hop = site->detours; hop; hop = hop->next) {
		const struct module *module = hop->is_hop ? module_at(hop->code) : NULL;

		if (!module || !module_segment(module, hop->code, PF_X))
			continue;
		add_range(hop->code, hop->code + ARCH_HOP_SIZE, NULL);
		listing.is_whole &= vec_append(&listing.hops, &hop->code, sizeof hop->code);
	}
}

static bool has_sessions(void)
{
	EACH_OPEN_COLLECTOR(collector)
		return true;
	return false;
}

static int by_address(const void *a, const void *b)
{
	return COMPARE(*(const uintptr_t *)a, *(const uintptr_t *)b);
}

static int describe(void *context)
{
	struct control *control = context;

	listing.ranges.size = listing.hops.size = 0;
	listing.token = control->token;
	listing.is_whole = true;
	listing.patched = listing.has_trapped = false;
	sites_each(add_site, NULL);
	listing.is_whole &= vec_sort(&listing.hops, sizeof(uintptr_t), by_address);
	own_mappings_each(add_range, NULL);
	if (ARCH_PROBES_GO) {
		control->go_module = go_runtime_module;
		control->had_go_traps = go_runtime_module.end && listing.has_trapped;
	}
	control->ranges = (uintptr_t)listing.ranges.data;
	control->range_count = listing.is_whole ? VEC_COUNT(&listing.ranges, struct agent_range) : 0;
	control->is_unused = lists_own_mappings && !has_sessions();
	control->could_leave = control->is_unused && !listing.patched && !traps_are_handled &&
			       sandbox_allows(SYS_munmap) && sandbox_allows(SYS_rt_sigprocmask);
	return 0;
}

void leave_describe(struct control *control)
{
	operation_run(describe, control);
}

static int take_out_hops(void *unused)
{
	(void)unused;
	tidy_hops(&listing.hops);
	return 0;
}

int leave_process(struct control *control)
{
	int error;

	if (control->token != listing.token || has_sessions())
		return -ESTALE;
	error = listing.hops.size ? agent_transaction(NULL, true, take_out_hops, NULL) : 0;
	if (error)
		return error;
	threads_forget();
	__atomic_store_n(&control->has_left, true, __ATOMIC_SEQ_CST);
	own_mappings_unmap();
	return 0;
}
