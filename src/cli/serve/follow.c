#include "cli/serve/follow.h"

#include <signal.h>
#include <sys/resource.h>

#include "cli/common/note.h"
#include "cli/serve/results.h"
#include "cli/serve/session.h"
#include "session/clock.h"

#define POLL_NS (20 * MILLISECOND)
#define SWEEP_NS (100 * MILLISECOND)
#define SWEEP_SHARE 20			  /* a sweep takes at most one part in this many of our time */
#define WARN_AFTER_NS (300 * MILLISECOND) /* time for a wrapper to run its program, or for that to load its plugins */
#define WAITING_SHOWN 5

static bool has_noticed_ending;

struct rlimit raise_file_limit(void)
{
	struct rlimit files = {RLIM_INFINITY, RLIM_INFINITY};

	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
	return files;
}

void follow_prepare(void)
{
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	raise_file_limit();
}

void follow_notice_ending(void)
{
	STORE(has_noticed_ending, true);
	session_wake();
}

/* A server may run for hours before we could say that a target never matched. */
static void warn_of_waiting_targets(void)
{
	size_t waiting = 0;

	for (size_t i = 0; i < options_spec_count(session.options); i++) {
		const struct target_state *target = &session.catalog.targets[i];

		if (!LOAD(target->matched) && LOAD(target->fault) && waiting++ < WAITING_SHOWN)
			note("still waiting for %s", target->fault);
	}
	if (waiting > WAITING_SHOWN)
		note("still waiting for %zu more targets", waiting - WAITING_SHOWN);
}

/* Nor should it run for hours on a misspelt name that only a child or a plug-in could show to be one. */
static void warn_of_refusal(void)
{
	static bool has_warned;

	if (has_warned || !catalog_is_refused(&session.catalog))
		return;
	has_warned = true;
	note("still waiting for a site that is not refused: %.*s", (int)strcspn(session.catalog.refusal, "\n"),
	     session.catalog.refusal);
}

/* Returns when the next is due. */
static uint64_t sweep(void)
{
	uint64_t start = clock_ns();

	results_sweep_processes();
	return clock_ns() + MAX(SWEEP_NS, SWEEP_SHARE * (clock_ns() - start));
}

void follow(bool (*is_over)(void *context), void *context)
{
	uint64_t interval = session.options->interval_ns, now = clock_ns();
	uint64_t print_at = 0, warn_at = session.settings.each_process ? UINT64_MAX : now + WARN_AFTER_NS,
		 sweep_at = now + SWEEP_NS, retire_at = 0;

	for (;; now = clock_ns()) {
		bool has_started = LOAD(session.start) == START_DONE;
		bool is_urgent = __atomic_exchange_n(&has_noticed_ending, false, __ATOMIC_SEQ_CST);

		__atomic_store_n(&session.doorbell, 0, __ATOMIC_SEQ_CST);
		results_read();
		if (is_urgent || now >= retire_at) {
			results_retire_programs();
			retire_at = now + POLL_NS / 2;
		}
		if (is_over(context))
			return;
		if (is_urgent || now >= sweep_at)
			sweep_at = sweep();
		if (has_started && now >= warn_at) {
			warn_of_waiting_targets();
			warn_at = UINT64_MAX;
		}
		if (warn_at == UINT64_MAX && !session.settings.each_process)
			warn_of_refusal();
		if (has_started && interval && now >= print_at) {
			if (!print_at)
				results_start_interval();
			else if (catalog_matched(&session.catalog))
				results_print();
			print_at = MAX(print_at + interval, now + (print_at ? 0 : interval));
		}
		if (!LOAD(has_noticed_ending))
			futex_wait_for_ring(&session.doorbell, print_at > now ? MIN(POLL_NS, print_at - now) : POLL_NS);
	}
}
