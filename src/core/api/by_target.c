#include "core/api/by_target.h"

#include <inttypes.h>

#include "core/hit/return_stubs.h"
#include "core/hit/site_table.h"
#include "core/modules/namespaces.h"
#include "core/probes/classify.h"
#include "core/probes/dlopen_watch.h"
#include "core/probes/hooks.h"
#include "core/probes/install.h"
#include "core/probes/probe.h"
#include "core/probes/reclaim.h"
#include "core/resolve/entry_loops.h"
#include "core/resolve/jit_runtimes.h"
#include "core/resolve/keepers.h"
#include "core/resolve/resolve.h"
#include "core/resolve/return_safety.h"
#include "core/resolve/suggest.h"

#define CANDIDATES_SHOWN 4

static uint64_t newest_serial(void)
{
	uint64_t serial = 0;

	for (const struct module *module = modules; module; module = module->next)
		serial = MAX(serial, module->serial);
	return serial;
}

static const char *why_no_entry(const struct match *match, enum clone_kind kind)
{
	if (match->is_thunk)
		return "it is a thunk with a copy of the function, and another `this`; name the thunk to probe it";
	if (kind == CLONE_PIECE)
		return "it is a piece that the compiler has split off the function";
	return "it is a clone whose arguments the compiler has changed; name it with its suffix to probe it";
}

/* A name keeps to the entries where probe_arg() is right. A glob takes a clone as the function that it is. */
static void leave_clones_out(const struct probe *probe, struct vec *matches)
{
	VEC_EACH(matches, struct match, match) {
		enum clone_kind kind = probe->target.name.is_glob ? CLONE_NONE : match_clone_kind(match);

		if (kind > CLONE_RENAMED && !match->module->is_offline)
			match->refusal = refuse(ONLY_LISTED, why_no_entry(match, kind));
	}
}

static size_t count_entries(const struct vec *matches)
{
	size_t count = 0;

	VEC_EACH(matches, const struct match, match)
		count += match->refusal.error != ONLY_LISTED;
	return count;
}

static int find_matches(struct probe *probe, const char *text, struct vec *matches)
{
	struct target_fault fault;
	int error;

	if (!text)
		return resolve_address((uintptr_t)probe->opts.address, matches);
	error = target_parse(text, &probe->target, &fault);
	if (error)
		return error == -ENOMEM ? out_of_memory() : fail(EINVAL, "bad target \"%.150s\": %s", text, fault.why);
	error = resolve_target(&probe->target, 0, matches, &probe->bound);
	if (!error && !matches->size && !(probe->opts.flags & PROBE_PENDING && target_may_match_later(&probe->target)))
		error = fail_no_match(&probe->target, true);
	leave_clones_out(probe, matches);
	if (!error && matches->size && !count_entries(matches)) {
		const struct match *first = matches->data;
		bool lasting;

		return fail(ENOTSUP, "%.60s:%.150s: %s", first->module->name, match_name(first, &lasting),
			    first->refusal.why);
	}
	return error;
}

/* dlmopen() may load a copy of any module but the main program. */
static bool needs_loader(const struct probe *probe, const struct vec *matches)
{
	if (!(probe->opts.flags & PROBE_PENDING))
		return false;
	VEC_EACH(matches, const struct match, match)
		if (match->named_by && !match->named_by->is_main)
			return true;
	return !probe->bound && target_may_match_later(&probe->target);
}

/* A pending probe meets the same functions again, and above all needs the same assists. `assist` may be NULL. */
static bool is_known(const struct probe *probe, uintptr_t address, const struct assist *assist)
{
	const struct site *site = site_find(address);

	for (const struct hook *hook = site ? site->hooks : NULL; hook; hook = hook->next) {
		const struct assist *known = hook_assist(hook);

		if (hook->group->probe == probe &&
		    (known && assist ? known->kind == assist->kind && known->function == assist->function
				     : known == assist))
			return true;
	}
	return false;
}

static void drop_known(const struct probe *probe, struct vec *matches)
{
	struct match *kept = matches->data;

	VEC_EACH(matches, struct match, match)
		if (!is_known(probe, match->address, NULL))
			*kept++ = *match;
	matches->size = (char *)kept - (char *)matches->data;
}

static void add_compiled_range(const struct module *module, uintptr_t start, uintptr_t end, void *unused)
{
	(void)module;
	(void)unused;
	compiled_code_add(start, end);
}

static int note_compiled_code(void)
{
	static uint64_t noted; /* a serial */
	int error = 0;

	if (!noted && !runtime_is_loaded())
		return 0;
	for (struct module *module = modules; module && !error; module = module->next)
		if (module->serial > noted)
			error = compiled_ranges(module, add_compiled_range, NULL);
	if (error)
		return error;
	noted = modules_serial;
	compiled_code_enforce();
	return 0;
}

/* Each libc that dlmopen() loads has an errno of its own, at the same distance from every thread's pointer. */
static void find_own_errno(struct module *module)
{
	int *(*locate)(void) = (int *(*)(void))namespace_export(module, "__errno_location");

	if (locate)
		module->errno_offset = (ptrdiff_t)((uintptr_t)locate() - arch_thread_pointer());
}

static int add_place(struct probe *probe, const struct match *match, struct places *places, struct vec *assists)
{
	bool lasting;
	const char *name = match_name(match, &lasting);
	struct probe_site site = site_description(match->module, match->address - match->inset, name);
	struct marker_note note;
	struct marker marker;
	enum entry_loop loop;

	site.data = probe->replaces ? &probe->replacement : probe->opts.data;
	if (probe->opts.on_match && !probe->opts.on_match(&site, probe->opts.data))
		return 0;
	probe->passes_by_pointer |= match->passes_by_pointer;
	probe->lacks_guards |= match->lacks_guards;
	loop = probe->counts ? entry_loop_at(match, own_exit_need(), assists) : LOOP_NONE;
	if (loop == LOOP_TOLD_APART && note_compiled_code())
		return out_of_memory();
	if (match->module && match->module->is_apart && !match->module->errno_offset)
		find_own_errno(match->module);
	if (match->note) {
		match_note(match, &note);
		marker_prepare(match->module, &note, &marker);
	}
	return places_add(places,
			  (struct place){
				  .address = match->address,
				  .module = match->module,
				  .name = lasting ? name : NULL,
				  .data = site.data,
				  .refusal = match->refusal,
				  .counter = site.counter,
				  .entry = match->entry,
				  .inset = match->inset,
				  .skips_loop = loop == LOOP_TOLD_APART,
				  .counts_passes = loop == LOOP_COUNTED,
				  .passes_by_pointer = match->passes_by_pointer,
			  },
			  name, match->note ? &marker : NULL);
}

static int add_assists(const struct probe *probe, struct vec *assists, struct places *places)
{
	int error = assists_sort(assists);

	VEC_EACH(assists, const struct found_assist, found) {
		struct place place = {found->match.address, found->match.module, .entry = found->match.entry,
				      .inset = found->match.inset};

		if (!error && !is_known(probe, place.address, &found->assist))
			error = places_add_assist(places, place, &found->assist);
	}
	return error;
}

/* With `out`, these are the probe's first. */
static int install_matches(struct probe *probe, struct vec *matches, struct probe **out)
{
	struct places places = {0}, assist_places = {0};
	struct vec assists = {0};
	int error = 0;

	if (!out)
		drop_known(probe, matches);
	if (!out && probe->passes_by_pointer)
		error = return_safety_extend(probe->since, &assists, &probe->lacks_guards);
	if (!error && probe->opts.on_return)
		error = return_safety_check(matches, own_exit_need(), &assists);
	if (!error && probe->opts.on_return)
		error = note_compiled_code();
	VEC_EACH(matches, const struct match, match)
		if (!error)
			error = add_place(probe, match, &places, &assists);
	if (!error)
		error = add_assists(probe, &assists, &assist_places);
	vec_free(&assists);
	vec_free(matches);
	if (!error)
		error = out ? probe_start(probe, &places, &assist_places, out)
			    : hooks_install(probe, &places, &assist_places, false);
	places_free(&places);
	places_free(&assist_places);
	return error;
}

int probe_extend(struct probe *probe)
{
	struct vec matches = {0};
	bool is_pending = probe->opts.flags & PROBE_PENDING;
	int error = 0;

	if (!(is_pending || probe->passes_by_pointer) || probe->since == newest_serial())
		return 0;
	if (is_pending)
		error = resolve_target(&probe->target, probe->since, &matches, &probe->bound);
	leave_clones_out(probe, &matches);
	if (!error)
		error = install_matches(probe, &matches, NULL);
	if (!error)
		probe->since = newest_serial();
	probe->lacks_guards |= error != 0;
	vec_free(&matches);
	return error;
}

/* Each candidate is given as a target that means it alone. */
static int fail_ambiguous(const struct probe *probe, const struct vec *matches)
{
	size_t count = VEC_COUNT(matches, struct match);

	fail(EINVAL, "%.60s: %zu functions match, and only one can be replaced", probe->target.text, count);
	for (size_t i = 0; i < MIN(count, CANDIDATES_SHOWN); i++) {
		const struct match *match = VEC_AT(matches, const struct match, i);
		bool lasting;
		struct probe_site site =
			site_description(match->module, match->address - match->inset, match_name(match, &lasting));

		fail_more("%s%.30s:%#" PRIx64 " (%.20s)", i ? ", " : "; choose from ", site.module, site.module_address,
			  site.name);
	}
	if (count > CANDIDATES_SHOWN)
		fail_more(" and %zu more", count - CANDIDATES_SHOWN);
	return -EINVAL;
}

int probe_create(const struct attach_request *request)
{
	struct probe *probe = probe_new(&request->opts, request->replacement.function, false);
	struct vec matches = {0};
	int error;

	if (!probe)
		return out_of_memory();
	probe->replacement = request->replacement;
	probe->since = newest_serial();
	error = probe_check_callbacks(probe);
	if (!error)
		error = find_matches(probe, request->target, &matches);
	probe->strict = probe->replaces || !target_is_glob(&probe->target);
	if (!error && probe->replaces && count_entries(&matches) != 1)
		error = fail_ambiguous(probe, &matches);
	VEC_EACH(&matches, const struct match, match)
		if (ARCH_KEEPS && !error && probe->replaces && match->entry && !match->refusal.why)
			error = keeper_find(match, probe->replacement.function, &probe->replacement.keeper);
	if (!error && !needs_loader(probe, &matches))
		probe->opts.flags &= ~PROBE_PENDING;
	if (!error && probe->opts.flags & PROBE_PENDING)
		error = dlopen_watch_start(request->on_load);
	if (!error)
		error = install_matches(probe, &matches, request->out);
	if (!error && probe->passes_by_pointer && dlopen_watch_start(request->on_load))
		probe->lacks_guards = true;
	vec_free(&matches);
	if (error)
		probe_retire(probe);
	return error;
}
