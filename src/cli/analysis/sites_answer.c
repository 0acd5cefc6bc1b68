#include "cli/analysis/sites_answer.h"

#include "cli/analysis/go_sites.h"
#include "cli/analysis/module_facts.h"
#include "cli/analysis/own_system_calls.h"
#include "core/modules/module_file.h"
#include "core/resolve/exit_assists.h"
#include "core/resolve/jit_runtimes.h"
#include "core/resolve/resolve.h"

struct parts {
	struct process_modules *process;
	struct catalog *catalog;
	bool are_targets;
	struct vec sites, markers, assists, questions, ranges;
	bool failed;
};

/* With its addresses counted from the module's lowest. A semaphore is never at that address itself. */
static struct marker marker_of(const struct match *match)
{
	struct marker_note note;
	struct marker marker;

	match_note(match, &note);
	marker_prepare(match->module, &note, &marker);
	if (marker.semaphore)
		marker.semaphore = (uint16_t *)((uintptr_t)marker.semaphore - match->module->low);
	for (struct marker_argument *it = marker.arguments; it < marker.arguments + marker.count; it++) {
		if (it->in_module)
			it->offset -= (int64_t)match->module->low;
		/* The program itself may never read there, so that is left to the question, which can do so safely. */
		it->size = it->memory ? sizeof(uintptr_t) : it->size;
		it->memory = false;
	}
	return marker;
}

/* With its addresses counted from their modules' lowest. Returns the index of its target's module. */
static uint32_t add_assist(struct parts *parts, const struct found_assist *found)
{
	struct assist assist = found->assist;

	assist.function -= assist.function ? found->match.module->low : 0;
	assist.slot -= assist.slot ? found->match.module->low : 0;
	assist.target -= found->target_module ? found->target_module->low : 0;
	parts->failed |= !vec_append(&parts->assists, &assist, sizeof assist);
	return found->target_module ? process_module_index(parts->process, found->target_module) : NO_MODULE;
}

static void add_sites(struct parts *parts, const struct findings *findings)
{
	const struct module *module = NULL;
	uint32_t index = NO_MODULE;

	VEC_EACH(&findings->sites, const struct found_site, site) {
		const struct match *match = &site->match;
		struct site_answer answer = {.function = site->function,
					     .question = site->question,
					     .frame_size = site->frame_size,
					     .kind = site->kind,
					     .entry = match->entry,
					     .inset = match->inset,
					     .skips_loop = site->skips_loop,
					     .is_enclosed = site->row.line || site_inlined_name(site) || match->note};

		if (!module || match->module != module)
			index = process_module_index(parts->process, match->module);
		module = match->module;
		answer.module = index;
		answer.offset = match->address - match->module->low;
		if (site->kind == SITE_ASSIST)
			answer.function =
				add_assist(parts, VEC_AT(&findings->assists, struct found_assist, site->function));
		parts->failed |= !vec_append(&parts->sites, &answer, sizeof answer);
		if (site->kind == SITE_MARKER) {
			struct marker marker = marker_of(match);

			parts->failed |= !vec_append(&parts->markers, &marker, sizeof marker);
		}
	}
}

static void add_questions(struct parts *parts, const struct findings *findings)
{
	struct hash_map added = {0};

	VEC_EACH(&findings->sites, const struct found_site, site) {
		const struct compiled *compiled = catalog_question(parts->catalog, site->question);
		uint64_t *times = compiled ? hash_map_put(&added, site->question) : NULL;

		if (compiled && !(times && (*times)++))
			parts->failed |=
				!message_put(&parts->questions, &(uint64_t){site->question}, sizeof(uint64_t)) ||
				!message_put(&parts->questions, compiled->question, compiled->question->size);
	}
	hash_map_free(&added);
}

static void add_range(const struct module *module, uintptr_t start, uintptr_t end, void *context)
{
	struct parts *parts = context;
	struct compiled_range range = {process_module_index(parts->process, module), start - module->low,
				       end - module->low};

	parts->failed |= !vec_append(&parts->ranges, &range, sizeof range);
}

/* A module's debug file can be found only while its process is there to ask, and its frames are named later. */
static void open_all(struct parts *parts)
{
	for (struct module *module = modules; module; module = module->next)
		parts->failed |= module_open(module) != 0;
}

static bool put_modules(struct vec *answer, const struct parts *parts, const struct findings *findings)
{
	const struct site_answer *sites = parts->sites.data;
	size_t count = VEC_COUNT(&parts->sites, struct site_answer);

	for (uint32_t module = 0; module < process_module_count(parts->process); module++) {
		struct mirror *mirror = process_module(parts->process, module)->mirror;
		const struct target *from = &parts->catalog->options->from;
		size_t first = 0, end, facts_at = answer->size;

		while (first < count && sites[first].module != module)
			first++;
		for (end = first; end < count && sites[end].module == module;)
			end++;
		if (!put_module_facts(answer, mirror,
				      first < end ? VEC_AT(&findings->sites, struct found_site, first) : NULL,
				      end - first))
			return false;
		if (from->text && mirror && target_covers(from, mirror->module))
			((struct module_answer *)((char *)answer->data + facts_at))->is_from =
				parts->catalog->has_from_module = true;
	}
	return true;
}

static bool reads_memory(const struct catalog *catalog)
{
	for (uint32_t index = 1; index <= catalog->question_count; index++)
		if (catalog_question(catalog, index)->question->reads_memory)
			return true;
	return false;
}

static bool put_parts(struct vec *answer, const struct parts *parts, const struct findings *findings)
{
	bool reads = parts->are_targets && reads_memory(parts->catalog);
	struct sites_answer head = {
		.site_count = VEC_COUNT(&parts->sites, struct site_answer),
		.marker_count = VEC_COUNT(&parts->markers, struct marker),
		.assist_count = VEC_COUNT(&parts->assists, struct assist),
		.question_bytes = parts->questions.size,
		.names_code = findings->names_code,
		.range_count = VEC_COUNT(&parts->ranges, struct compiled_range),
		.has_system_calls_to_watch = !parts->catalog->options->subcommand->only_plans &&
					     find_system_calls_to_watch(parts->process, NULL),
		.may_block_traps = own_calls_may_change_signals(parts->process),
		.watch_loader = findings->watch_loader || reads,
		.has_own_system_calls = reads && own_calls_may_change_signals(parts->process),
		.reads_memory = reads,
		.lacks_names = findings->lacks_names,
		.go = parts->are_targets ? go_runtime_answer(&findings->sites) : (struct go_answer){0},
	};

	return !parts->failed && message_put(answer, &head, sizeof head) &&
	       message_put(answer, parts->sites.data, parts->sites.size) &&
	       message_put(answer, parts->markers.data, parts->markers.size) &&
	       message_put(answer, parts->assists.data, parts->assists.size) &&
	       message_put(answer, parts->questions.data, parts->questions.size) &&
	       message_put(answer, parts->ranges.data, parts->ranges.size) && put_modules(answer, parts, findings);
}

bool put_sites_answer(struct vec *answer, struct catalog *catalog, struct process_modules *process,
		      const struct findings *findings, bool are_targets)
{
	const struct options *options = catalog->options;
	const struct subcommand *subcommand = options->subcommand;
	struct sites_answer unknown = {.ifunc_count = VEC_COUNT(&process->unknown_choices, struct ifunc_choice)};
	bool may_take_returns =
		subcommand->needs_returns || subcommand->likes_returns || options->filter || findings->has_returns;
	struct parts parts = {process, catalog, are_targets};
	bool good;

	if (unknown.ifunc_count)
		return message_put(answer, &unknown, sizeof unknown) &&
		       message_put(answer, process->unknown_choices.data, process->unknown_choices.size);
	add_sites(&parts, findings);
	add_questions(&parts, findings);
	if (are_targets && options_need_stacks(options))
		open_all(&parts);
	if (are_targets && may_take_returns && runtime_is_loaded())
		for (struct module *module = modules; module; module = module->next)
			parts.failed |= compiled_ranges(module, add_range, &parts) != 0;
	good = put_parts(answer, &parts, findings);
	vec_free(&parts.sites);
	vec_free(&parts.markers);
	vec_free(&parts.assists);
	vec_free(&parts.questions);
	vec_free(&parts.ranges);
	return good;
}
