#include "core/probes/counters.h"

#include "core/hit/thread.h"
#include "core/process/error.h"

/* Probes that fetch their arrays in the same way share a set. Set 0 is the library's own counts. */
static struct {
	uint64_t *(*fetch)(void *data);
	void *data;
	size_t users;
} counter_sets[COUNTER_SETS];

int counter_set_take(struct probe *probe)
{
	unsigned chosen = 0;

	for (unsigned set = COUNTER_SETS - 1; set; set--) {
		bool used = counter_sets[set].users;

		if (used ? counter_sets[set].fetch == probe->opts.thread_counters &&
				    counter_sets[set].data == probe->opts.counters_data
			 : !chosen || !counter_sets[chosen].users)
			chosen = set;
	}
	if (!chosen)
		return fail(ENOMEM, "at most %d different thread_counters can be attached at a time", COUNTER_SETS - 1);
	counter_sets[chosen].fetch = probe->opts.thread_counters;
	counter_sets[chosen].data = probe->opts.counters_data;
	counter_sets[chosen].users++;
	probe->counter_set = chosen;
	return 0;
}

void counter_set_release(const struct probe *probe)
{
	if (probe->counter_set && !--counter_sets[probe->counter_set].users)
		threads_drop_counters(probe->counter_set);
}
