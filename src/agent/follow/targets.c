#include "agent/follow/targets.h"

#include <stdlib.h>

#include "agent/collect/code_map.h"
#include "agent/collect/filtered.h"
#include "agent/collect/writer.h"
#include "agent/engine/ask_sites.h"
#include "agent/engine/exceptions.h"
#include "agent/engine/process_state.h"
#include "agent/follow/go_runtime.h"
#include "agent/go/go_exits.h"
#include "agent/groups/by_argument.h"
#include "agent/groups/grouped.h"
#include "agent/groups/open_starts.h"
#include "agent/groups/pairs.h"
#include "agent/groups/under_calls.h"
#include "agent/methods/count.h"
#include "agent/reads/mask_watch.h"
#include "agent/reads/safe_read.h"
#include "agent/reads/thread_data.h"
#include "agent/runtime/object_table.h"
#include "core/hit/dispatch.h"
#include "core/hit/hazards.h"
#include "core/hit/site_table.h"
#include "core/patch/heap_room.h"
#include "core/patch/trap_safety.h"
#include "core/probes/hooks.h"
#include "core/probes/install.h"
#include "core/probes/probe.h"
#include "core/probes/reclaim.h"

static int take_questions(struct collector *collector, struct message questions)
{
	for (const uint64_t *index; (index = MESSAGE_TAKE(&questions, uint64_t, 1));) {
		const struct question *given =
			message_take(&questions, ((const struct question *)questions.at)->size, 1);
		uint64_t *known = hash_map_put(&collector->questions, *index);
		void *copy = known && !*known ? malloc(given->size) : NULL;

		if (copy)
			*known = (uintptr_t)memcpy(copy, given, given->size);
		if (!known || !*known)
			return out_of_memory();
		collector->reads_memory |= given->reads_memory;
	}
	return 0;
}

static const struct question *question_of(const struct collector *collector, const struct site_answer *site)
{
	return site->question ? (const struct question *)hash_map_get(&collector->questions, site->question) : NULL;
}

/* The sites of one probe. */
struct batch {
	enum site_kind kind;
	enum question_role role;
	bool takes_full_path, sees_returns;
	size_t saved_count; /* the most that any of them needs */
};

static const struct question_handlers {
	probe_handler *hit; /* for a site with no return probe */
	probe_handler *on_entry, *on_return, *on_left, *on_lone_entry;
} handlers[] = {
	[QUESTION_PLAIN] = {filtered_hit, filtered_entry, filtered_return, filtered_left, filtered_lone_entry},
	[QUESTION_GROUPS] = {grouped_hit, grouped_entry, grouped_return, grouped_left},
	[QUESTION_COUNTS_BY_ARGUMENT] = {count_by_argument},
	[QUESTION_STARTS_PAIR] = {pair_start_hit, pair_start_entry, pair_start_return, pair_start_left},
	[QUESTION_ENDS_PAIR] = {pair_end_hit, pair_end_entry, pair_end_return},
	[QUESTION_OF_UNDER] = {NULL, under_entry, under_end, under_end, no_handler},
};

/* At a site that has several roles, a pair ends before the next starts, and no call is under itself. */
static const enum question_role roles_in_order[] = {QUESTION_ENDS_PAIR,	  QUESTION_PLAIN,
						    QUESTION_GROUPS,	  QUESTION_COUNTS_BY_ARGUMENT,
						    QUESTION_STARTS_PAIR, QUESTION_OF_UNDER};

static enum question_role role_of(const struct collector *collector, const struct site_answer *site)
{
	const struct question *question = question_of(collector, site);

	return question ? question->role : QUESTION_PLAIN;
}

static size_t call_data_size(const struct batch *batch)
{
	if (batch->role == QUESTION_OF_UNDER)
		return UNDER_CALL_DATA_SIZE;
	return (batch->role == QUESTION_PLAIN ? filtered_call_data_size : asked_call_size)(batch->saved_count);
}

static bool takes_full_path(const struct collector *collector, const struct site_answer *site)
{
	const struct question *question = question_of(collector, site);

	return (collector->method->needs_full_path && role_of(collector, site) != QUESTION_OF_UNDER) ||
	       (question && (question->needs_full_path || site->kind == SITE_MARKER));
}

static int take_segment(struct collector *collector, const struct sites_answer *head)
{
	struct collector_segment *segment = &collector->segments[head->segment];

	if (!segment->points)
		*segment = (struct collector_segment){collector, calloc(head->segment_slots, sizeof(struct point)),
						      head->segment_slots};
	return segment->points ? 0 : out_of_memory();
}

/* A library that is loaded again gets the same points, and hits of its earlier self may still be reading them. */
static struct point *make_point(struct collector *collector, const struct sites *sites, const struct site_answer *site)
{
	struct point *point = &collector->segments[sites->head->segment].points[site->slot];
	uintptr_t low = site->question ? place_of(sites, site).module->low : 0;
	bool entry_only = site->kind != SITE_FUNCTION;

	while (point && point->collector) {
		if (point->question_index == site->question && point->module_low == low &&
		    point->entry_only == entry_only && point->is_enclosed == site->is_enclosed)
			return point;
		if (!point->other)
			point->other = calloc(1, sizeof *point);
		point = point->other;
	}
	if (!point)
		return NULL;
	*point = (struct point){
		.collector = collector,
		.question = question_of(collector, site),
		.module_low = low,
		.function = site->function,
		.slot = site->slot,
		.segment = sites->head->segment,
		.writer = collector->index,
		.entry_only = entry_only,
		.is_enclosed = site->is_enclosed,
		.question_index = site->question,
	};
	if (collector->method->prepare)
		collector->method->prepare(point);
	return point;
}

static struct marker marker_in(const struct module *module, struct marker marker)
{
	if (marker.semaphore)
		marker.semaphore = (uint16_t *)(module->low + (uintptr_t)marker.semaphore);
	for (size_t i = 0; i < marker.count; i++)
		if (marker.arguments[i].in_module)
			marker.arguments[i].offset += (int64_t)module->low;
	return marker;
}

/* Each probe has its own, since a call goes on at a tail call only where its probe has them. */
static int gather_assists(const struct sites *sites, struct places *places)
{
	const struct assist *next = sites->assists;
	int error = 0;

	for (const struct site_answer *site = sites->list; !error && site < sites->list + sites->head->site_count;
	     site++) {
		struct place place;
		struct assist assist;

		if (site->kind != SITE_ASSIST)
			continue;
		place = place_of(sites, site);
		assist = assist_of(sites, site, *next++);
		if (assist.need)
			exceptions_expect_watched_calls();
		error = places_add_assist(places, place, &assist);
	}
	return error;
}

static int gather_places(struct collector *collector, const struct sites *sites, struct batch *batch,
			 struct places *places)
{
	const struct marker *next_marker = sites->markers;
	int error = 0;

	for (const struct site_answer *site = sites->list; !error && site < sites->list + sites->head->site_count;
	     site++) {
		struct place place = place_of(sites, site);
		const struct marker *given = site->kind == SITE_MARKER ? next_marker++ : NULL;
		struct marker marker;

		if (site->kind != batch->kind || role_of(collector, site) != batch->role ||
		    takes_full_path(collector, site) != batch->takes_full_path)
			continue;
		place.data = make_point(collector, sites, site);
		if (!place.data)
			return out_of_memory();
		if (site->question)
			batch->saved_count = MAX(batch->saved_count, question_of(collector, site)->saved_count);
		batch->sees_returns |= site->kind == SITE_FUNCTION || site->skips_loop;
		if (ARCH_PROBES_GO && (site->kind == SITE_FUNCTION || site->skips_loop) &&
		    go_exits_method(site->function) == PROBE_METHOD_NONE)
			place.refusal = refuse(ENOTSUP, "no branch fits at one of its exits");
		if (given)
			marker = marker_in(place.module, *given);
		error = places_add(places, place, NULL, given ? &marker : NULL);
	}
	return error;
}

static void note_doubt(void *data, enum hook_doubt doubt)
{
	const struct point *point = data;

	link_note_doubt(&point->collector->link, point->function, doubt);
}

static struct probe *new_probe(struct collector *collector, const struct sites *sites, const struct batch *batch)
{
	const struct settings *settings = &collector->link.settings;
	const struct method *method = collector->method;
	struct probe_opts opts = {.data = collector, .missed = &collector->link.header->missed};
	struct probe *probe;

	opts.flags = (settings->only_plans ? PROBE_DISABLED : 0) | (settings->force_trap ? PROBE_FORCE_TRAP : 0);
	if (sites->head->may_block_traps && !settings->force_trap)
		opts.flags |= PROBE_NO_TRAP;
	if (!settings->has_filter && method->counts_in_detour) {
		opts.thread_counters = count_table;
		opts.counters_data = &collector->segments[sites->head->segment];
	} else if (!settings->has_filter && method->on_entry_only && batch->kind != SITE_FUNCTION) {
		opts.on_entry = method->on_entry_only;
	} else if (!settings->has_filter && method->on_entry) {
		opts.on_entry = method->on_entry;
		opts.on_return = method->on_return;
		opts.call_data_size = method->call_data_size;
	} else if (batch->kind == SITE_FUNCTION) {
		opts.on_entry = handlers[batch->role].on_entry;
		opts.on_return = handlers[batch->role].on_return;
		opts.call_data_size = call_data_size(batch);
	} else {
		opts.on_entry = handlers[batch->role].hit;
	}
	probe = probe_new(&opts, false, false);
	if (probe && opts.on_return) {
		probe->on_left = opts.on_return == method->on_return ? method->on_left : handlers[batch->role].on_left;
		probe->on_cut = opts.on_return == method->on_return ? method->on_cut : NULL;
		probe->on_lone_entry = opts.on_return == method->on_return ? NULL : handlers[batch->role].on_lone_entry;
		probe->on_doubt = note_doubt;
	}
	if (probe && opts.on_entry && !batch->takes_full_path)
		probe->entry_path = probe->return_path = ARCH_INTEGER_PATH;
	return probe;
}

static bool put_outcome(struct vec *outcomes, const struct collector *collector, const struct hook *hook)
{
	const struct point *point = hook->hot.data;
	struct site_outcome outcome = {point->function, hook_method(hook),
				       collector->link.settings.wants_code && !hook->reason};
	struct site_code code = {0};

	if (ARCH_PROBES_GO && !hook->reason && go_exits_method(point->function) == PROBE_METHOD_TRAP)
		outcome.method = PROBE_METHOD_TRAP;
	if (outcome.method == PROBE_METHOD_BRANCH && !outcome.has_code)
		return true;
	if (outcome.has_code)
		hook_code(hook, &code);
	return message_put(outcomes, &outcome, sizeof outcome) &&
	       message_put_string(outcomes, hook->reason ? hook_refusal(hook).why : "") &&
	       message_put(outcomes, &code, outcome.has_code ? sizeof code : 0);
}

static bool put_outcomes(struct vec *outcomes, const struct collector *collector, const struct probe *probe)
{
	EACH_GROUP(probe, group)
		EACH_HOOK_OF_GROUP(group, hook)
			if (!group->assists && !put_outcome(outcomes, collector, hook))
				return false;
	return true;
}

static int attach_batch(struct collector *collector, const struct sites *sites, struct batch batch,
			struct vec *outcomes)
{
	struct places places = {0}, assists = {0};
	struct probe *probe = NULL, **entry = NULL;
	int error = gather_places(collector, sites, &batch, &places);

	if (!error && batch.sees_returns)
		error = gather_assists(sites, &assists);
	if (!error && (places.list.size || assists.list.size)) {
		entry = VEC_PUSH(&collector->probes, struct probe *);
		probe = entry ? new_probe(collector, sites, &batch) : NULL;
		error = probe ? probe_start(probe, &places, &assists, entry) : out_of_memory();
	}
	if (error && probe)
		probe_retire(probe);
	if (!error && probe && !put_outcomes(outcomes, collector, probe))
		error = out_of_memory();
	places_free(&places);
	places_free(&assists);
	return error;
}

/* Those whose modules are all gone, and the places of those that never started. */
static void drop_empty_probes(struct collector *collector)
{
	size_t kept = 0;

	VEC_EACH(&collector->probes, struct probe *, probe)
		if (*probe && ((*probe)->groups || probe_remove_and_retire(*probe)))
			*VEC_AT(&collector->probes, struct probe *, kept++) = *probe;
	collector->probes.size = kept * sizeof(struct probe *);
}

static int attach_role(struct collector *collector, const struct sites *sites, enum question_role role,
		       struct vec *outcomes)
{
	int error = 0;

	if (role != QUESTION_PLAIN && !collector->link.settings.has_filter)
		return 0;
	for (enum site_kind kind = 0; !error && kind < SITE_ASSIST; kind++)
		for (int is_full = false; !error && is_full <= true; is_full++)
			error = attach_batch(collector, sites, (struct batch){kind, role, is_full}, outcomes);
	return error;
}

static void note_dropped_trap(const struct hook *hook, void *outcomes)
{
	if (!hook->group->assists)
		put_outcome(outcomes, hook->group->probe->opts.data, hook);
}

/* The kernel kills a thread that meets a trap with SIGTRAP blocked. */
static int drop_traps(struct collector *collector, struct vec *outcomes)
{
	static const char why[] =
		"its trap was removed when a library came that may block SIGTRAP past libc, so its later "
		"calls are missing; --trap keeps it";
	int error = 0;

	VEC_EACH(&collector->probes, struct probe *, probe)
		if (!error && *probe)
			error = hooks_drop_traps(*probe, refuse(ENOTSUP, why), note_dropped_trap, outcomes);
	return error;
}

/* A module with none of the targets may still need guards, for those that came before it. */
static bool has_only_guards(const struct sites *sites)
{
	for (const struct site_answer *site = sites->list; site < sites->list + sites->head->site_count; site++)
		if (site->kind == SITE_FUNCTION || site->skips_loop)
			return false;
	return sites->head->assist_count;
}

static int attach_all(struct collector *collector, const struct sites *sites, struct vec *outcomes)
{
	int error = take_questions(collector, sites->questions);

	collector->watches_loader |= sites->head->watch_loader;
	if (sites->head->lacks_names)
		link_note_unprobed(&collector->link, NULL,
				   "it is static and stripped, so a target cannot be looked for in it by name");
	if (sites->head->has_lazy_pages)
		safe_reads_avoid_lazy_pages();
	if (!error && traps_are_handled && sites->head->may_block_traps && !collector->link.settings.force_trap)
		error = drop_traps(collector, outcomes);
	if (!error)
		error = take_segment(collector, sites->head);
	if (collector_runs_handlers(collector))
		object_table_index_frames();
	collector->needs_frames |= sites->head->names_code;
	if (!error && collector->needs_frames)
		error = code_map_update(collector, &sites->modules);
	if (ARCH_PROBES_GO && !error)
		error = go_runtime_start(collector, &sites->head->go);
	if (ARCH_PROBES_GO && !error)
		error = go_exits_attach(collector, sites);
	for (size_t i = 0; !error && i < COUNT_OF(roles_in_order); i++)
		error = attach_role(collector, sites, roles_in_order[i], outcomes);
	if (!error && has_only_guards(sites))
		error = attach_batch(collector, sites, (struct batch){SITE_FUNCTION, .sees_returns = true}, outcomes);
	return error;
}

int collector_extend(struct collector *collector)
{
	struct vec outcomes = {0};
	struct sites sites;
	struct reply reply;
	bool has_own_system_calls;
	int error;

	if (collector->searched == modules_serial)
		return 0;
	engine_link = &collector->link;
	drop_empty_probes(collector);
	thread_data_prepare();
	if (heap_lacks_room(collector->searched))
		hazard_note(HAZARD_HEAP_ROOM);
	error = ask_sites(collector->searched, &sites);
	collector->searched = modules_serial;
	if (!error)
		error = attach_all(collector, &sites, &outcomes);
	has_own_system_calls = !error && sites.head->has_own_system_calls;
	sites_free(&sites);
	if (!error && collector->reads_memory && !collector->link.settings.only_plans)
		mask_watch_start(has_own_system_calls);
	if (!error && outcomes.size) {
		error = engine_ask(REQUEST_OUTCOMES, &(struct request_part){outcomes.data, outcomes.size}, 1, &reply);
		reply_end(&reply);
	}
	vec_free(&outcomes);
	return error;
}
