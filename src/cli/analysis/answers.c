#include "cli/analysis/answers.h"

#include <gnu/lib-names.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/sparse_memory.h"
#include "cli/analysis/find_sites.h"
#include "cli/analysis/late_names.h"
#include "cli/analysis/listing.h"
#include "cli/analysis/sites_answer.h"
#include "cli/common/check_go.h"
#include "cli/common/sweeps.h"
#include "cli/processes/lazy_pages.h"
#include "cli/processes/perf_maps.h"
#include "core/modules/branch_targets.h"
#include "core/modules/dynamic.h"
#include "core/modules/name_search.h"
#include "core/resolve/blocked_code.h"
#include "core/resolve/resolve.h"

#define SLOTS_FIRST 64
#define SLOTS_GROWTH 4
#define KEPT_BYTES_MAX (256 << 20)

struct kept_answer {
	struct vec message, bound;
	char *fatal;
};

static struct hash_map kept_answers; /* by a hash of the question */
static size_t kept_bytes;

static bool is_malformed(void)
{
	return complain("the question is malformed");
}

/* Every answer about targets says whether any module makes system calls of its own. */
static void sweep_modules(struct process_modules *process)
{
	process_modules_link(process, process_module_count(process), 0);
	for (struct module *module = modules; module; module = module->next)
		if (!module_is_system(module) && !module->is_own && !module->is_vdso && !module_open(module))
			sweep_for_system_calls(module);
}

static struct kept_answer *work_out(struct inquiry *inquiry, const struct sites_question *head,
				    struct process_modules *process)
{
	struct kept_answer *kept = allocate_for_good(sizeof *kept);
	struct findings findings = {.exit_need = head->exit_need};
	bool good = kept || complain("out of memory");

	if (!head->name_count)
		sweep_modules(process);
	if (good && head->name_count)
		good = find_named_sites(process, &inquiry->message, head->name_count, &findings);
	else if (good)
		good = find_sites(inquiry->catalog, process, head->is_start ? NULL : inquiry->program->bound,
				  &findings);
	if (good) {
		good = put_sites_answer(&kept->message, inquiry->catalog, process, &findings, !head->name_count) ||
		       complain("out of memory");
		kept->fatal = findings.fatal[0] ? (char *)catalog_string(inquiry->catalog, findings.fatal) : NULL;
		kept->bound = findings.bound;
	}
	vec_free(&findings.sites);
	vec_free(&findings.assists);
	return good ? kept : NULL;
}

/* Past the limit, an answer is kept only until the next. */
static struct kept_answer *recall_or_work_out(struct inquiry *inquiry, const struct sites_question *head,
					      struct process_modules *process, uint64_t hash)
{
	static struct kept_answer *passing;
	struct kept_answer *kept = (struct kept_answer *)hash_map_get(&kept_answers, hash);
	uint64_t *place;

	if (kept)
		return kept;
	if (passing)
		vec_free(&passing->message);
	kept = work_out(inquiry, head, process);
	place = kept && kept_bytes < KEPT_BYTES_MAX ? hash_map_put(&kept_answers, hash) : NULL;
	passing = place ? NULL : kept;
	if (place) {
		*place = (uintptr_t)kept;
		kept_bytes += kept->message.capacity;
	}
	return kept;
}

/* One answer's sites all lie in the newest segment, so that each kind of them makes one probe. */
static struct segment *segment_for(struct program_state *program, const struct site_answer *sites, size_t count)
{
	struct segment *segment = &program->channel->segments[MAX(program->segment_count, 1) - 1];
	size_t fresh = 0, slots = program->segment_count ? segment->slots * SLOTS_GROWTH : SLOTS_FIRST;

	for (size_t i = 0; i < count; i++)
		fresh += sites[i].kind != SITE_ASSIST && !hash_map_get(&program->slots, sites[i].function + 1);
	if (program->segment_count && fresh <= segment->slots - segment->used)
		return segment;
	if (program->segment_count == SEGMENTS)
		return NULL;
	segment = &program->channel->segments[program->segment_count];
	segment->slots = MIN(MAX(slots, count), FUNCTIONS_MAX);
	segment->functions = calloc(segment->slots, sizeof *segment->functions);
	if (!segment->functions)
		return NULL;
	program->segment_count++;
	hash_map_free(&program->slots);
	return segment;
}

static bool assign_slots(struct program_state *program, struct sites_answer *answer)
{
	struct site_answer *sites = (struct site_answer *)((char *)answer + align_up(sizeof *answer, sizeof(uint64_t)));
	struct segment *segment = segment_for(program, sites, answer->site_count);

	if (!segment)
		return false;
	answer->segment = segment - program->channel->segments;
	answer->segment_slots = segment->slots;
	for (struct site_answer *site = sites; site < sites + answer->site_count; site++) {
		uint64_t *slot = site->kind == SITE_ASSIST ? NULL : hash_map_put(&program->slots, site->function + 1);

		if (!slot && site->kind != SITE_ASSIST)
			return false;
		if (slot && !*slot) {
			segment->functions[segment->used] = site->function;
			*slot = segment->used + 1;
			STORE(segment->used, segment->used + 1);
		}
		site->slot = slot ? *slot - 1 : 0;
	}
	return true;
}

/* From the first question that reads memory on, the agent watches for them itself. A new program has none yet. */
static void look_for_lazy_pages(const struct inquiry *inquiry, bool is_start, struct sites_answer *answer)
{
	struct program_state *program = inquiry->program;

	if (answer->reads_memory && !program->has_read && (!is_start || inquiry->catalog->options->pids.size))
		program->has_lazy_pages =
			asker_pid(inquiry->asker) && process_has_lazy_pages(asker_pid(inquiry->asker));
	program->has_read |= answer->reads_memory;
	answer->has_lazy_pages = program->has_lazy_pages;
}

static bool give_answer(struct inquiry *inquiry, const struct sites_question *head, const struct kept_answer *kept,
			uint64_t hash, struct vec *answer)
{
	struct program_state *program = inquiry->program;

	if (head->is_start && !head->name_count)
		program->fatal = kept->fatal;
	if (head->is_start && !head->name_count && program->is_first && kept->fatal)
		return complain("%s", kept->fatal);
	if (!vec_append(answer, kept->message.data, kept->message.size))
		return complain("out of memory");
	if (head->name_count || ((struct sites_answer *)answer->data)->ifunc_count)
		return true;
	if (head->is_start) {
		program->bound = kept->bound.data;
		program->start_hash = hash;
	}
	look_for_lazy_pages(inquiry, head->is_start, answer->data);
	return assign_slots(program, answer->data) || complain("out of memory");
}

static bool check_go(const struct process_modules *process, const struct options *options)
{
	const struct mirror *program = process_module_count(process) ? process_module(process, 0)->mirror : NULL;
	const char *why = program ? go_file_refused(&program->module->file, options->subcommand) : NULL;

	return !why || complain("%s", why);
}

bool answer_sites(struct inquiry *inquiry, struct vec *answer)
{
	const struct message whole = inquiry->message;
	const struct sites_question *head = MESSAGE_TAKE(&inquiry->message, struct sites_question, 1);
	struct process_modules process = {0};
	const struct kept_answer *kept = NULL;
	uint64_t hash = 0;
	bool good;

	inquiry->asker->question = whole;
	inquiry->asker->proof = inquiry->program->proof;
	if (head && !inquiry->program->proof)
		inquiry->program->proof = head->proof;
	mirrors_open_files_as(inquiry->asker);
	good = (head && (head->is_start || head->name_count || inquiry->program->bound) &&
		process_modules_read(&process, head, &inquiry->message, inquiry->asker, &inquiry->program->mirrors)) ||
	       is_malformed();
	good = good && (!head->is_start || check_go(&process, inquiry->catalog->options));
	if (good) {
		hash = process.hash + head->name_count + ((uint64_t)head->exit_need << 32) +
		       (head->is_start || head->name_count ? 0 : inquiry->program->start_hash);
		hash = hash_bytes(hash, inquiry->message.at, inquiry->message.left) | 1;
		kept = recall_or_work_out(inquiry, head, &process, hash);
	}
	process_modules_free(&process);
	mirrors_open_files_as(NULL);
	return kept && give_answer(inquiry, head, kept, hash, answer);
}

bool answer_outcomes(struct inquiry *inquiry, struct vec *answer)
{
	struct catalog *catalog = inquiry->catalog;
	bool good = true;

	(void)answer;
	while (inquiry->message.left) {
		const struct site_outcome *outcome = MESSAGE_TAKE(&inquiry->message, struct site_outcome, 1);
		const char *reason = message_take_string(&inquiry->message);
		const struct site_code *code =
			reason ? MESSAGE_TAKE(&inquiry->message, struct site_code, !!outcome->has_code) : NULL;
		const struct listed_function *function;

		if (!code || outcome->function >= catalog->function_count || strlen(reason) >= COMPLAINT_SIZE / 2)
			return is_malformed();
		function = &catalog->functions[outcome->function];
		catalog_note(catalog, outcome->function, outcome->method, *reason ? reason : NULL);
		if (outcome->has_code)
			note_site_code(catalog, outcome->function, code);
		if (good && *reason && function->exact && inquiry->program->is_first) {
			late_names_write(catalog, outcome->function);
			good = complain("%s:%.150s: %s", function->module, function->name, reason);
		}
	}
	return good;
}

static struct module *module_asked_about(struct inquiry *inquiry)
{
	const struct module_key *key = MESSAGE_TAKE(&inquiry->message, struct module_key, 1);
	const struct mirror *mirror = key ? known_mirror(&inquiry->program->mirrors, *key) : NULL;

	return mirror ? mirror->module : NULL;
}

static struct function *function_starting(const struct module *module, uint32_t start)
{
	struct function *function = function_before(module, module->low + start);

	return function && function->start == start ? function : NULL;
}

bool answer_branch_targets(struct inquiry *inquiry, struct vec *answer)
{
	struct module *module = module_asked_about(inquiry);
	const uint64_t *count = MESSAGE_TAKE(&inquiry->message, uint64_t, 1);
	const uint32_t *starts = count ? MESSAGE_TAKE(&inquiry->message, uint32_t, *count) : NULL;
	uint16_t *entered;

	if (!module || !starts)
		return is_malformed();
	await_branch_targets(module);
	if (!branch_targets_load(module))
		return complain("the module's branch targets cannot be known");
	entered = vec_grow(answer, align_up(*count * sizeof *entered, sizeof(uint64_t)));
	for (size_t i = 0; entered && i < *count; i++) {
		const struct function *function = function_starting(module, starts[i]);

		entered[i] = function ? function_entered(module, function) : UINT16_MAX;
	}
	return entered || complain("out of memory");
}

bool answer_is_branch_target(struct inquiry *inquiry, struct vec *answer)
{
	struct module *module = module_asked_about(inquiry);
	const uint32_t *offset = MESSAGE_TAKE(&inquiry->message, uint32_t, 1);
	bool is_target;

	if (!module || !offset)
		return is_malformed();
	is_target = is_branch_target(module, module->low + *offset);
	return message_put(answer, &is_target, sizeof is_target) || complain("out of memory");
}

bool answer_runs_blocked(struct inquiry *inquiry, struct vec *answer)
{
	struct module *module = module_asked_about(inquiry);
	const uint32_t *start = MESSAGE_TAKE(&inquiry->message, uint32_t, 1);
	bool blocked;

	if (!module || !start)
		return is_malformed();
	blocked = may_run_blocked(module, function_starting(module, *start));
	return message_put(answer, &blocked, sizeof blocked) || complain("out of memory");
}

bool answer_maps(struct inquiry *inquiry, struct vec *answer)
{
	char path[64];

	snprintf(path, sizeof path, "/proc/%d/maps", asker_pid(inquiry->asker));
	return file_read(path, MAPS_BYTES_MAX, answer) == 0 || complain("its address space cannot be read");
}

static int expect_system_module(struct dl_phdr_info *info, size_t size, void *libc)
{
	(void)size;
	if (strcmp(file_name(info->dlpi_name), LIBC_SO) == 0)
		*(struct module **)libc = mirror_expect(info->dlpi_name);
	else if (strcmp(file_name(info->dlpi_name), LD_SO) == 0)
		mirror_expect(info->dlpi_name);
	return 0;
}

/* A name of C is found by its symbol, and then its clones are searched for. */
static void prepare_search(struct module *module, const char *name, const bool *is_asked)
{
	if (!module || LOAD(*is_asked) || functions_load(module) || LOAD(*is_asked))
		return;
	if (name && strstr(name, "::"))
		name_search_start(&(struct name_search){0}, module, name, false);
	else
		name_search_start_for_clones(&(struct name_search){0}, module, "");
}

void answers_prepare(const struct options *options, const char *program_path, const bool *is_asked)
{
	const struct spec *first = options->specs.size ? options->specs.data : NULL;
	struct asker self = {.looked = true, .pid = getpid()};
	struct module *program, *libc = NULL;

	mirrors_open_files_as(&self);
	program = mirror_expect(program_path);
	if (program)
		sweep_for_system_calls(program);
	if (program && dynamic_needs(program, LIBC_SO))
		dl_iterate_phdr(expect_system_module, &libc);
	if (libc && !functions_load(libc))
		sweep_for_branch_targets(libc);
	prepare_search(libc, NULL, is_asked);
	if (first && program && (!first->target.module.text || target_covers(&first->target, program))) {
		if (!first->target.name.is_glob)
			prepare_search(program, first->target.name.text, is_asked);
		else if (!first->target.provider.text && strcmp(first->target.name.text, "*") == 0 &&
			 !functions_load(program))
			sweep_for_branch_targets(program);
	}
	mirrors_open_files_as(NULL);
	asker_free(&self);
}

void program_state_free(struct program_state *program)
{
	hash_map_free(&program->mirrors);
	hash_map_free(&program->slots);
}

/* A program learns names only from its own files. */
static bool has_file(const struct hash_map *mirrors, uint32_t number)
{
	VEC_EACH(&mirrors->entries, const struct hash_map_entry, entry)
		if (entry->value && ((const struct mirror *)entry->value)->number == number)
			return true;
	return !number;
}

bool answer_generated(struct inquiry *inquiry, struct vec *answer)
{
	uint32_t file = perf_map_add(inquiry->asker);

	return message_put(answer, &file, sizeof file) || complain("out of memory");
}

bool answer_name(struct inquiry *inquiry, struct vec *answer)
{
	const struct stack_frame *frame = MESSAGE_TAKE(&inquiry->message, struct stack_frame, 1);
	char name[TEXT_BYTES_MAX];
	const char *module;

	if (!frame || !has_file(&inquiry->program->mirrors, frame->file))
		return is_malformed();
	mirror_name_frame(*frame, &module, name, sizeof name);
	return message_put_string(answer, name) || complain("out of memory");
}
