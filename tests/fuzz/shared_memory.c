/*
 * What `probe` reads from a channel. The input is a subcommand, a question, and bytes to flip in a channel that holds
 * a sound lane and a note. There is no process behind it, so every module that it names is one small library.
 */
#include <err.h>
#include <fcntl.h>
#include <sanitizer/lsan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/processes/mirror.h"
#include "cli/processes/perf_maps.h"
#include "cli/serve/call_numbers.h"
#include "cli/serve/lanes.h"
#include "cli/serve/reports.h"
#include "compile/compile.h"
#include "core/modules/file_module.h"
#include "core/process/snapshot.h"
#include "fuzz.h"
#include "query/option_parser.h"
#include "query/words.h"
#include "report/views/reporter.h"
#include "session/events.h"
#include "session/groups.h"
#include "session/process_id.h"
#include "session/slow_calls.h"

#define LIBRARY "build-fuzz/plugin.so"
#define TARGET " plugin.so:plugin_work"

struct body {
	_Alignas(SHARED_UNIT) struct lane lane;
	_Alignas(SHARED_UNIT) struct trace_event ring[4];
	char rest_of_ring[256 - 4 * sizeof(struct trace_event)];
	shared_offset table[SHARED_UNIT / sizeof(shared_offset)];
	char histogram_or_stack[4 * SHARED_UNIT];
	struct unprobed_note note;
};

/* A group of one text and one number, with room for a sum and a distribution; and a slow call with one value. */
struct answers {
	_Alignas(SHARED_UNIT) uint64_t group[16];
	_Alignas(SHARED_UNIT) uint64_t slow_calls[8];
	_Alignas(SHARED_UNIT) uint64_t slow_call[16];
	_Alignas(SHARED_UNIT) struct octave times;
};

struct memory {
	struct channel_header header;
	struct body body;
	struct answers answers;
	struct group_table groups;
};

#define OFFSET_OF(member) (offsetof(struct memory, body.member) / SHARED_UNIT)
#define ANSWER_AT(member) (offsetof(struct memory, answers.member) / SHARED_UNIT)
#define TYPED " 'plugin.so:plugin_work(s:str, n:s64)' "

/* Questions are answered for the first, which makes the largest answers. */
static char commands[][100] = {
	"trace 'plugin.so:plugin_*(n:s32, s:str, b:buf[n], x:f32) -> ptr'",
	"count" TARGET,
	"count --format json" TARGET,
	"latency" TARGET,
	"latency --format json" TARGET,
	"trace --format json 'plugin.so:plugin_work(s:str, n:u64, x:f64) -> s32'",
	"stacks" TARGET,
	"stacks --format json" TARGET,
	"trace --stack" TARGET,
	"stacks --format svg" TARGET,
	"heap --alloc plugin_work",
	"heap --format pprof --alloc plugin_work",
	"record -o unused" TARGET,
	"inject --delay 1ms" TARGET,
	"list --code" TARGET,
	"load " LIBRARY,
	"count" TYPED "--by s,n --sum n --hist n",
	"count" TYPED "--by s,n --sum n/2.0 --hist n --format json",
	"count" TYPED "--by s,n --sum n --hist n --format prometheus",
	"latency" TYPED "--by s,n --slowest 2",
	"latency" TYPED "--by s,n --slowest 2 --format json",
	"latency" TYPED "--by s,n --format prometheus",
};

static struct options options[COUNT_OF(commands)];
static uint32_t own_questions[COUNT_OF(commands)]; /* of those that group their calls */
static struct catalog catalog;
static struct mirror library = {.number = 1};
static struct report report;

struct mirror *mirror_find(struct asker *asker, const struct module_question *question, const char *path, unsigned copy)
{
	return question->is_vdso ? NULL : &library;
}

void mirrors_open_files_as(struct asker *asker)
{
}

uint32_t perf_map_add(struct asker *asker)
{
	return 0;
}

pid_t asker_pid(struct asker *asker)
{
	return 0;
}

pid_t process_locate(struct process_id id)
{
	return -1;
}

struct report *report_of(struct process_id process)
{
	return &report;
}

static uint32_t describe_frame(struct stack_frame frame, struct profile *profile)
{
	return profile_add_stack(profile, 0,
				 profile_add_frame(profile, (struct named_frame){"f", .line = frame.address}));
}

static int nowhere(void *unused)
{
	static int fd;

	if (!fd)
		fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
	return fd;
}

static void start(void)
{
	page_size = getpagesize();
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		struct vec words = {0};

		if (!words_split(commands[i], &words) || !options_parse(words.data, &options[i]))
			errx(1, "%s", last_complaint());
	}
	if (!catalog_start(&catalog, options) || module_add_file(LIBRARY, &library.module))
		errx(1, "cannot read " LIBRARY);
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		struct asked_site site = {options[i].specs.data};
		struct objection *objections;
		struct compiled compiled;

		if (!options_group_calls(&options[i]))
			continue;
		if (!compile_site(&options[i], &site, false, &compiled, &objections) || objections)
			errx(1, "cannot compile command %zu", i);
		own_questions[i] = catalog_add_question(&catalog, &compiled);
		nodes_forget();
	}
}

/* The copy is as large as the question, so that a read past its end is seen. */
static void ask(struct program *program, unsigned kind, const void *bytes, size_t size)
{
	static bool (*const answers[])(struct inquiry *, struct vec *) = {answer_sites, answer_outcomes,
									  answer_branch_targets, answer_runs_blocked};
	char *copy = malloc(size);
	struct inquiry question = {&catalog, &program->analysis, &(struct asker){0}, {copy, size}};
	struct vec answer = {0};

	memcpy(copy, bytes, size);
	kind %= COUNT_OF(answers) + 1;
	if (kind < COUNT_OF(answers))
		answers[kind](&question, &answer);
	else
		answer_call_number(&program->channel, NULL, &question.message, &answer);
	vec_free(&answer);
	free(copy);
}

static void ask_as_at_start(struct program *program)
{
	struct vec question = {0};

	message_put(&question, &(struct sites_question){1, .is_start = true}, sizeof(struct sites_question));
	message_put(&question, &(struct module_question){.is_new = true}, sizeof(struct module_question));
	for (int name = 0; name < 3; name++)
		message_put_string(&question, "plugin.so");
	ask(program, 0, question.data, question.size);
	vec_free(&question);
	if (!program->channel.segments[0].used)
		abort();
}

static void fill(struct memory *memory, const uint8_t *flips, size_t size)
{
	struct body *body = &memory->body;

	*memory = (struct memory){{.lanes = OFFSET_OF(lane), .notes = OFFSET_OF(note)}};
	body->lane = (struct lane){.state = LANE_OWNED,
				   .tables = {OFFSET_OF(table)},
				   .stacks = OFFSET_OF(histogram_or_stack),
				   .ring = OFFSET_OF(ring),
				   .ring_size = 256,
				   .head = sizeof body->ring};
	body->table[0] = OFFSET_OF(histogram_or_stack);
	for (size_t i = 0; i < COUNT_OF(body->ring); i++)
		body->ring[i] = (struct trace_event){sizeof *body->ring, .kind = i};
	for (size_t i = 0; i < MIN(size, sizeof *body); i++)
		((uint8_t *)body)[i] ^= flips[i];
}

/* Flips go to these first, for the commands that read them. */
static void fill_answers(struct memory *memory, uint32_t question, const uint8_t *flips, size_t size)
{
	struct answers *answers = &memory->answers;
	struct histogram *histogram = (void *)memory->body.histogram_or_stack;
	struct shared_group *group = (void *)answers->group;
	struct slow_calls *list = (void *)answers->slow_calls;
	struct slow_call *call = (void *)answers->slow_call;
	const uint64_t key[] = {(uint64_t)question << KEY_QUESTION_SHIFT | KEY_NUMBER << KEY_KIND_BITS | KEY_TEXT, 1,
				'a', 7};

	fill(memory, flips + MIN(size, sizeof *answers), size - MIN(size, sizeof *answers));
	memory->body.lane.common_groups ^= offsetof(struct memory, groups) / SHARED_UNIT;
	histogram->slowest ^= ANSWER_AT(slow_calls);
	histogram->octaves[0] ^= ANSWER_AT(times);
	answers->times.buckets[1] = 1;
	memory->groups.roots[0] = offsetof(struct memory, answers.group) / sizeof(uint64_t);
	*group = (struct shared_group){.key_words = COUNT_OF(key), .calls = 1};
	memcpy(group->key, key, sizeof key);
	list->count = 2;
	list->entries[0].call = list->entries[1].call = ANSWER_AT(slow_call);
	*call = (struct slow_call){.size = sizeof(struct put_value), .question = question, .ticks = 1};
	for (size_t i = 0; i < MIN(size, sizeof *answers); i++)
		((uint8_t *)answers)[i] ^= flips[i];
}

static void read_channel(struct program *program)
{
	struct hash_map totals;

	reporter_start(&report.reporter, &catalog, &(struct settings){.ns_per_tick = 0.3});
	report.reporter.describe_frame = describe_frame;
	report.reporter.out.descriptor = report.reporter.notes.descriptor = nowhere;
	lanes_discover(program);
	totals = reporter_totals(&report.reporter);
	VEC_EACH(&program->lanes, struct lane_reader, reader)
		if (reader->reporter)
			reporter_gather(reader, &totals, false);
	reporter_end_round(&report.reporter);
	reporter_print(&report.reporter, &totals);
	VEC_EACH(&program->lanes, struct lane_reader, reader)
		if (reader->reporter)
			lane_recycle(program, reader);
	totals = reporter_totals(&report.reporter);
	report.reporter.is_finishing = true;
	reporter_end_round(&report.reporter);
	reporter_print(&report.reporter, &totals);
	reporter_print_notes(&report.reporter);
	reporter_free(&report.reporter);
}

static void free_program(struct program *program)
{
	call_numbers_recall(&program->channel);
	program_state_free(&program->analysis);
	for (size_t i = 0; i < SEGMENTS; i++)
		free(program->channel.segments[i].functions);
	vec_free(&program->lanes);
	hash_map_free(&program->seen);
	free(program->channel.header);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct program program = {.channel = {.capacity = sizeof(struct memory)}, .analysis = {&program.channel}};
	size_t asked = size >= 3 ? MIN(data[2], size - 3) : 0;
	uint32_t question;

	if (size < 3)
		return 0;
	if (!catalog.options) {
		/* What lasts for good is held by memory that is mapped, where LeakSanitizer does not look. */
		__lsan_disable();
		start();
		__lsan_enable();
	}
	program.channel.header = aligned_alloc(_Alignof(struct memory), sizeof(struct memory));
	question = own_questions[data[0] % COUNT_OF(options)];
	if (question)
		fill_answers((struct memory *)program.channel.header, question, data + 3 + asked, size - 3 - asked);
	else
		fill((struct memory *)program.channel.header, data + 3 + asked, size - 3 - asked);
	catalog.options = options;
	ask_as_at_start(&program);
	ask(&program, data[1], data + 3, asked);
	catalog.options = &options[data[0] % COUNT_OF(options)];
	read_channel(&program);
	free_program(&program);
	return 0;
}
