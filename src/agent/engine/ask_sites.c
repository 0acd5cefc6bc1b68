#include "agent/engine/ask_sites.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "agent/engine/module_facts.h"
#include "agent/runtime/loader_view.h"
#include "agent/runtime/rehearsal.h"
#include "core/hit/return_stubs.h"
#include "core/process/snapshot.h"

#define IFUNC_ROUNDS 5
#define KEPT_BYTES_MAX (1 << 20) /* of an answer's part that has been copied */

struct wanted {
	uint64_t since;
	const char *const *names;
	size_t name_count;
	struct vec choices;
};

static struct {
	const char *const *targets;
	size_t count;
	bool is_asked;
	struct places places; /* one for each, unless that failed */
} expected;

static struct question_proof proof;
static bool has_system_calls_to_watch; /* by the last answer */

static bool put_question(struct vec *question, const struct wanted *wanted)
{
	struct sites_question head = {0,
				      VEC_COUNT(&wanted->choices, struct ifunc_choice),
				      wanted->name_count,
				      !wanted->since,
				      own_exit_need(),
				      (uintptr_t)&proof};
	bool good;

	head.runtime = runtime;
	for (const struct module *module = modules; module; module = module->next)
		head.module_count++;
	good = message_put(question, &head, sizeof head);
	for (const struct module *module = modules; module; module = module->next) {
		struct module_question described = {module_key(module),	   module->serial > wanted->since,
						    module->is_main,	   module->is_vdso,
						    module->is_dependency, module->is_apart};

		good = good && message_put(question, &described, sizeof described) &&
		       message_put_string(question, module->path) && message_put_string(question, module->name) &&
		       message_put_string(question, module->loaded_as);
	}
	good = good && message_put(question, wanted->choices.data, wanted->choices.size);
	for (size_t i = 0; i < wanted->name_count; i++)
		good = good && message_put_string(question, wanted->names[i]);
	return good;
}

static struct module *module_by_index(const struct sites *sites, uint32_t index)
{
	return index < VEC_COUNT(&sites->modules, struct asked_module)
		       ? VEC_AT(&sites->modules, struct asked_module, index)->module
		       : NULL;
}

/* glibc tells debuggers of a library before it is relocated, and so before its resolvers can run. */
static bool can_resolve(const struct module *module, const struct wanted *wanted)
{
	if (!module || module->serial <= wanted->since || !wanted->since || runtime.libc != LIBC_GLIBC ||
	    loader_hook() != LOADER_HOOK_DEBUGGER)
		return module;
	link_note_unprobed(engine_link, NULL,
			   "the IFUNCs of a library that is loaded later cannot be probed before glibc 2.31, or in a "
			   "stripped static program");
	return false;
}

static int choose_ifuncs(struct sites *sites, struct wanted *wanted)
{
	uint32_t count = sites->head->ifunc_count;
	const struct ifunc_choice *asked = MESSAGE_TAKE(&sites->reply.message, struct ifunc_choice, count);
	uintptr_t *chosen = asked ? calloc(count, sizeof *chosen) : NULL;
	const struct module *module;
	int error;

	if (!chosen)
		return out_of_memory();
	for (uint32_t i = 0; i < count; i++)
		if (can_resolve(module = module_by_index(sites, asked[i].module), wanted))
			chosen[i] = module->low + asked[i].resolver;
	error = resolvers_run(chosen, count);
	for (uint32_t i = 0; !error && i < count; i++) {
		struct ifunc_choice choice = {asked[i].module, asked[i].resolver, NO_MODULE, 0};

		for (uint32_t index = 0; (module = module_by_index(sites, index)); index++) {
			if (module_holds(module, chosen[i]) && module == module_at(chosen[i])) {
				choice.chosen_module = index;
				choice.chosen = chosen[i] - module->low;
			}
		}
		if (!vec_append(&wanted->choices, &choice, sizeof choice))
			error = out_of_memory();
	}
	free(chosen);
	return error;
}

static void take_ranges(struct sites *sites)
{
	const struct compiled_range *ranges =
		MESSAGE_TAKE(&sites->reply.message, struct compiled_range, sites->head->range_count);

	for (uint32_t i = 0; ranges && i < sites->head->range_count; i++) {
		const struct module *module = module_by_index(sites, ranges[i].module);

		if (module)
			compiled_code_add(module->low + ranges[i].start, module->low + ranges[i].end);
	}
	if (sites->head->range_count)
		compiled_code_enforce();
}

static int take_answer(struct sites *sites)
{
	struct message *message = &sites->reply.message;
	uintptr_t copied;
	int error = 0;

	sites->list = MESSAGE_TAKE(message, struct site_answer, sites->head->site_count);
	sites->markers = MESSAGE_TAKE(message, struct marker, sites->head->marker_count);
	sites->assists = MESSAGE_TAKE(message, struct assist, sites->head->assist_count);
	sites->questions =
		(struct message){message_take(message, sites->head->question_bytes, 1), sites->head->question_bytes};
	take_ranges(sites);
	has_system_calls_to_watch = sites->head->has_system_calls_to_watch;
	copied = align_up((uintptr_t)message->at, page_size);
	VEC_EACH(&sites->modules, struct asked_module, asked)
		if (!error)
			error = module_facts_take(asked->module, message, &asked->file, &asked->is_from);
	if ((uintptr_t)message->at > copied + KEPT_BYTES_MAX)
		madvise((void *)copied, align_down((uintptr_t)message->at, page_size) - copied, MADV_REMOVE);
	return error;
}

static int ask_once(const struct wanted *wanted, struct sites *sites)
{
	struct vec question = {0};
	int error = put_question(&question, wanted) ? 0 : out_of_memory();

	reply_end(&sites->reply);
	proof = (struct question_proof){(uintptr_t)question.data, question.size};
	if (!error)
		error = engine_ask(REQUEST_SITES, &(struct request_part){question.data, question.size}, 1,
				   &sites->reply);
	proof = (struct question_proof){0};
	vec_free(&question);
	sites->head = error ? NULL : MESSAGE_TAKE(&sites->reply.message, struct sites_answer, 1);
	return error || sites->head ? error : fail(EPROTO, "probe's answer is empty");
}

static int ask_for(struct wanted wanted, struct sites *sites)
{
	int error = 0;

	*sites = (struct sites){0};
	for (struct module *module = modules; module && !error; module = module->next)
		if (!vec_append(&sites->modules, &(struct asked_module){module}, sizeof(struct asked_module)))
			error = out_of_memory();
	for (int round = 0; !error; round++) {
		error = round < IFUNC_ROUNDS ? ask_once(&wanted, sites)
					     : fail(EPROTO, "probe keeps asking about IFUNCs");
		if (error || !sites->head->ifunc_count)
			break;
		error = choose_ifuncs(sites, &wanted);
	}
	vec_free(&wanted.choices);
	return error ? error : take_answer(sites);
}

int ask_sites(uint64_t since, struct sites *sites)
{
	return ask_for((struct wanted){since}, sites);
}

int ask_own_sites(const char *name, struct sites *sites)
{
	return ask_for((struct wanted){UINT64_MAX, &name, 1}, sites);
}

void sites_free(struct sites *sites)
{
	reply_end(&sites->reply);
	vec_free(&sites->modules);
}

void ask_sites_ahead(struct link *link)
{
	struct vec question = {0};

	put_question(&question, &(struct wanted){0});
	ask_ahead(link, REQUEST_SITES, question.data, question.size);
	vec_free(&question);
}

struct place place_of(const struct sites *sites, const struct site_answer *site)
{
	struct module *module = module_by_index(sites, site->module);

	return (struct place){.address = module->low + site->offset,
			      .module = module,
			      .name = "",
			      .counter = site->slot,
			      .entry = site->entry,
			      .inset = site->inset,
			      .skips_loop = site->skips_loop};
}

struct assist assist_of(const struct sites *sites, const struct site_answer *site, struct assist assist)
{
	const struct module *module = module_by_index(sites, site->module);
	const struct module *target_module = module_by_index(sites, site->function);

	assist.function += module->low;
	assist.slot += assist.slot ? module->low : 0;
	assist.target = target_module ? target_module->low + assist.target : 0;
	return assist;
}

static int ask_named(const char *const *targets, size_t count, struct places *places)
{
	struct sites sites;
	int error = ask_for((struct wanted){UINT64_MAX, targets, count}, &sites);

	for (size_t i = 0; !error && i < count; i++) {
		struct place place = {0};

		for (const struct site_answer *site = sites.list; site < sites.list + sites.head->site_count; site++)
			if (site->function == i)
				place = place_of(&sites, site);
		place.name = targets[i];
		error = places_add(places, place, NULL, NULL);
	}
	sites_free(&sites);
	return error;
}

void named_expect(const char *const *targets, size_t count)
{
	places_free(&expected.places);
	expected.targets = targets;
	expected.count = count;
	expected.is_asked = false;
}

static const struct place *expected_place(const char *target)
{
	size_t i = 0;

	while (i < expected.count && strcmp(expected.targets[i], target) != 0)
		i++;
	if (i < expected.count && !expected.is_asked) {
		expected.is_asked = true;
		ask_named(expected.targets, expected.count, &expected.places);
	}
	return i < VEC_COUNT(&expected.places.list, struct place) ? VEC_AT(&expected.places.list, struct place, i)
								  : NULL;
}

int find_named(const char *const *targets, size_t count, struct places *places)
{
	int error = 0;

	for (size_t i = 0; i < count; i++)
		if (!expected_place(targets[i]))
			return ask_named(targets, count, places);
	for (size_t i = 0; !error && i < count; i++)
		error = places_add(places, *expected_place(targets[i]), NULL, NULL);
	return error;
}

int ask_system_calls(uint64_t since, struct places *places)
{
	struct sites sites;
	int error;

	if (!has_system_calls_to_watch && runtime.is_usual)
		return 0;
	error = ask_own_sites(SYSTEM_CALLS_NAME, &sites);
	for (size_t i = 0; !error && i < sites.head->site_count; i++) {
		struct place place = place_of(&sites, &sites.list[i]);

		place.counter = sites.list[i].function;
		if (place.module->serial > since)
			error = places_add(places, place, NULL, NULL);
	}
	sites_free(&sites);
	return error;
}
