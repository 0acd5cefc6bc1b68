/* The public calls that change probes: they check what they are given, and start an operation. */
#include "base/sparse_memory.h"
#include "core/api/by_target.h"
#include "core/api/transaction.h"
#include "core/hit/site_table.h"
#include "core/hit/thread.h"
#include "core/hit/thread_storage.h"
#include "core/probes/classify.h"
#include "core/probes/guard_heir.h"
#include "core/probes/hooks.h"
#include "core/probes/probe.h"
#include "core/probes/probe_list.h"
#include "core/probes/reclaim.h"
#include "core/process/operation.h"

#define OPTS_SIZE_MIN (offsetof(struct probe_opts, flags) + sizeof(uint64_t))
#define KNOWN_FLAGS (PROBE_NO_TRAP | PROBE_FORCE_TRAP | PROBE_PENDING | PROBE_DISABLED)

static int read_opts(const struct probe_opts *given, struct probe_opts *opts)
{
	if (!given)
		return fail(EINVAL, "the options are NULL");
	if (given->size < OPTS_SIZE_MIN || given->size > STRUCT_SIZE_MAX)
		return fail(EINVAL, "the options' size is %zu; set it to sizeof(struct probe_opts)", given->size);
	for (size_t at = sizeof *opts; at < given->size; at++)
		if (((const char *)given)[at])
			return fail(EINVAL, "the options use a field at byte %zu, which this version of libprobe lacks",
				    at);
	probe_mute();
	memcpy(opts, given, MIN(given->size, sizeof *opts));
	probe_unmute();
	if (opts->flags & ~KNOWN_FLAGS)
		return fail(EINVAL, "unknown flags %#llx", (unsigned long long)(opts->flags & ~KNOWN_FLAGS));
	if (opts->flags & PROBE_NO_TRAP && opts->flags & PROBE_FORCE_TRAP)
		return fail(EINVAL, "the flags PROBE_NO_TRAP and PROBE_FORCE_TRAP exclude each other");
	if (opts->call_data_size > PROBE_CALL_DATA_MAX)
		return fail(EINVAL, "call_data_size is %zu, and may be at most %d", opts->call_data_size,
			    PROBE_CALL_DATA_MAX);
	if (opts->thread_counters && (opts->on_entry || opts->on_return || opts->on_after))
		return fail(EINVAL, "thread_counters is for a probe with no handler");
	return 0;
}

static int create(void *request)
{
	return probe_create(request);
}

static int attach(struct attach_request *request)
{
	if (!request->out)
		return fail(EINVAL, "the place for the new probe is NULL");
	if (called_from_handler())
		return fail(EDEADLK, "a handler cannot attach a probe");
	request->on_load = transaction_on_load;
	return transaction_run(create, request);
}

int probe_attach(const char *target, const struct probe_opts *opts, struct probe **out)
{
	struct attach_request request = {.target = target, .out = out};
	int error = read_opts(opts, &request.opts);

	if (!error && !target && !request.opts.address)
		error = fail(EINVAL, "there is neither a target nor an address");
	if (!error && !target && request.opts.flags & PROBE_PENDING)
		error = fail(EINVAL, "PROBE_PENDING needs a target, not an address");
	return error ? error : attach(&request);
}

int probe_replace(const char *target, void *replacement, void **original, struct probe **out)
{
	if (!target || !replacement)
		return fail(EINVAL, "the target or its replacement is NULL");
	return attach(&(struct attach_request){.target = target, .replacement = {replacement, original}, .out = out});
}

int probe_replace_address(void *function, void *replacement, void **original, struct probe **out)
{
	if (!function || !replacement)
		return fail(EINVAL, "the function or its replacement is NULL");
	return attach(
		&(struct attach_request){.opts.address = function, .replacement = {replacement, original}, .out = out});
}

/* A handler may have interrupted anything, so it can take no lock. */
static void change_from_handler(struct probe *probe, uint8_t set, uint8_t clear)
{
	struct thread *thread = operation_running() ? NULL : this_thread.self;
	bool outermost = thread && thread_peek(thread);

	__atomic_fetch_or(&probe->off, set, __ATOMIC_SEQ_CST);
	__atomic_fetch_and(&probe->off, ~clear, __ATOMIC_SEQ_CST);
	EACH_GROUP(probe, group)
		EACH_HOOK_OF_GROUP(group, hook)
			site_slow_down(hook->site);
	STORE(probes_changed, true);
	if (thread)
		thread_end_peek(thread, outermost);
}

struct detaching {
	struct probe *probe;
	struct site_set sites;
	bool quiet, left_guards;
};

static int remove_probe(void *context)
{
	struct detaching *detaching = context;

	if (!probe_is_attached(detaching->probe))
		return fail(EINVAL, "the probe is not attached");
	probe_add_sites(detaching->probe, &detaching->sites);
	return probe_remove(detaching->probe);
}

static int dispose(void *context)
{
	struct detaching *detaching = context;

	detaching->left_guards = heir_exists();
	if (detaching->quiet)
		probe_free(detaching->probe);
	else
		probe_retire(detaching->probe);
	return 0;
}

static int change_nothing(void *unused)
{
	(void)unused;
	return 0;
}

int probe_detach(struct probe *probe)
{
	struct detaching detaching;
	int error;

	if (!probe)
		return fail(EINVAL, "the probe is NULL");
	if (called_from_handler()) {
		change_from_handler(probe, OFF_DETACHED, 0);
		return 0;
	}
	detaching.probe = probe;
	detaching.left_guards = false;
	zero_words(&detaching.sites, sizeof detaching.sites);
	error = transaction_run(remove_probe, &detaching);
	if (error)
		return error;
	/* With no lock held, since the handlers may need one. */
	detaching.quiet = threads_wait(&detaching.sites, DETACH_TIMEOUT_SECONDS);
	operation_run(dispose, &detaching);
	/* Guards are also kept while any hit is under way, and those hits are over now. */
	if (detaching.left_guards)
		transaction_run(change_nothing, NULL);
	if (!detaching.quiet)
		return fail(ETIMEDOUT,
			    "the probe is detached, but a handler has not come back in %d seconds; keep its data valid",
			    DETACH_TIMEOUT_SECONDS);
	return 0;
}

struct switching {
	struct probe *probe;
	bool on;
};

static int switch_one(struct probe *probe, uint8_t bit, bool on)
{
	uint8_t before = on ? __atomic_fetch_and(&probe->off, ~bit, __ATOMIC_SEQ_CST)
			    : __atomic_fetch_or(&probe->off, bit, __ATOMIC_SEQ_CST);
	int error = probe_apply(probe);

	if (error && (before & bit) == (on ? bit : 0)) {
		__atomic_fetch_xor(&probe->off, bit, __ATOMIC_SEQ_CST);
		probe_apply(probe);
	}
	return error;
}

static int switch_all(bool on)
{
	int error = 0;

	for (struct probe *probe = probes; probe && !error; probe = probe->next)
		error = probe->internal ? 0 : switch_one(probe, OFF_ALL, on);
	return error;
}

static int do_switch(void *context)
{
	const struct switching *switching = context;
	int error;

	if (switching->probe)
		return probe_is_attached(switching->probe) ? switch_one(switching->probe, OFF_DISABLED, switching->on)
							   : fail(EINVAL, "the probe is not attached");
	error = switch_all(switching->on);
	if (error)
		switch_all(!probes_all_off);
	else
		probes_all_off = !switching->on;
	return error;
}

static int switch_probe(struct probe *probe, bool on)
{
	if (!called_from_handler())
		return transaction_run(do_switch, &(struct switching){probe, on});
	if (!probe || (on && !LOAD(probe->armed)))
		return fail(EDEADLK, "a handler cannot write to the program's text");
	/* Their detours do the work themselves, and ask no one. */
	if (!on && (probe->counts || probe->replaces) && LOAD(probe->armed))
		return fail(EDEADLK, "a handler cannot disable a probe that only counts, or a replacement");
	change_from_handler(probe, on ? 0 : OFF_DISABLED, on ? OFF_DISABLED : 0);
	return 0;
}

int probe_enable(struct probe *probe)
{
	return switch_probe(probe, true);
}

int probe_disable(struct probe *probe)
{
	return switch_probe(probe, false);
}

struct quieting {
	uintptr_t address;
	struct site_set sites;
};

static int disable_module(void *context)
{
	struct quieting *quieting = context;
	const struct module *module = module_at(quieting->address);
	int error = module ? 0 : fail(ENOENT, "no module holds %p", (void *)quieting->address);

	for (struct probe *probe = probes; probe && !error; probe = probe->next) {
		if (!probe->internal && probe_runs_code_of(probe, module)) {
			probe_add_sites(probe, &quieting->sites);
			error = switch_one(probe, OFF_DISABLED, false);
			EACH_GROUP(probe, group)
				EACH_HOOK_OF_GROUP(group, hook)
					site_retag(hook->site);
		}
	}
	/* A probe that was detached from a handler, or in vain waited for, may still be running. */
	for (const struct probe *probe = retired_probes; probe && !error; probe = probe->next)
		if (probe_runs_code_of(probe, module))
			probe_add_sites(probe, &quieting->sites);
	return error;
}

int probe_disable_module(const void *address)
{
	struct quieting quieting = {(uintptr_t)address};
	int error = called_from_handler() ? fail(EDEADLK, "a handler cannot wait for handlers")
					  : transaction_run(disable_module, &quieting);

	if (!error && !threads_wait(&quieting.sites, DETACH_TIMEOUT_SECONDS))
		return fail(ETIMEDOUT, "a handler has not come back in %d seconds", DETACH_TIMEOUT_SECONDS);
	return error;
}
