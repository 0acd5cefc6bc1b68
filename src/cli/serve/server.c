#include "cli/serve/server.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/common/check_program.h"
#include "cli/common/note.h"
#include "cli/common/output.h"
#include "cli/common/threads.h"
#include "cli/serve/call_numbers.h"
#include "cli/serve/next_channel.h"
#include "cli/serve/plant.h"
#include "cli/serve/results.h"
#include "session/clock.h"
#include "session/process_id.h"

#define PULSE_US 100000
#define QUESTION_BYTES_MAX (256 << 20)
#define MAILBOX_CHECK_NS SECOND

/* A program whose sandbox forbids futex() cannot ring, so its mailboxes are looked at anyway: soon after a request. */
#define IDLE_FIRST_NS (2 * MILLISECOND)
#define IDLE_MAX_NS (250 * MILLISECOND)

static bool is_asked; /* about code, by anyone so far */

struct request_in_hand {
	struct program *program;
	struct asker asker;
	struct message message;
	struct vec answer;
	int error; /* if it fails */
};

static bool open_next_channel(struct request_in_hand *request, const struct channel_question *question,
			      const char *name, const void *filters, struct channel_answer *answer)
{
	struct serving serving = {.starter = request->asker.id, .name = name};
	pid_t pid = process_locate(request->asker.id);

	if (pid < 0)
		pid = asker_pid(&request->asker);
	if (question->agent_fd >= 0 &&
	    !(question->program_fd >= 0 ? send_agent_to_static(question, request->asker.id, pid)
					: send_agent(pid, question->agent_fd)))
		return false;
	if (answer->other_words)
		return true;
	if (!make_next_channel(question, pid, filters, &serving.channel))
		return false;
	answer->segment = serving.channel.segment;
	return serve(&serving);
}

/* A trace goes on where the last one ended. */
static bool could_overwrite_report(const char *words)
{
	const char *output = session.options->output;

	return output && output_stream(session.options, output) < 0 && strstr(words, output) &&
	       !(session.options->mode == MODE_TRACE && starts_with(words, "trace"));
}

static bool answer_channel(struct request_in_hand *request)
{
	const struct channel_question *question = MESSAGE_TAKE(&request->message, struct channel_question, 1);
	const char *name = message_take_string(&request->message), *words = message_take_string(&request->message);
	const void *filters = words ? message_take(&request->message, question->filters_size, 1) : NULL;
	struct channel_answer answer = {.segment = -1};

	if (!filters)
		return complain("the question is malformed");
	answer.other_words = session.words && *words && strcmp(words, session.words) != 0;
	answer.keeps_name = same_process(request->asker.id, session.first_process) && !could_overwrite_report(words);
	if (answer.other_words)
		results_report(request->asker.id);
	if (open_next_channel(request, question, name, filters, &answer))
		return message_put(&request->answer, &answer, sizeof answer) || complain("out of memory");
	if (question->agent_fd >= 0)
		plant_call_off(request->asker.id);
	if (LOAD(session.takes_no_more))
		request->error = -ECANCELED;
	return false;
}

static void take_back_exec(struct process_id process)
{
	plant_call_off(process);
	pthread_mutex_lock(&session.programs_lock);
	for (struct program *program = session.programs; program; program = program->next)
		if (same_process(program->starter, process) && !LOAD(program->channel.header->joined))
			STORE(program->is_cancelled, true);
	pthread_mutex_unlock(&session.programs_lock);
	if (session.settings.each_process)
		results_resume(process);
}

/* The shim's program ends right after a failure, so that is told before the answer. */
static void hear_of_start(struct request_in_hand *request)
{
	const char *why = request->message.left ? message_take_string(&request->message) : NULL;

	if (!request->program->analysis.is_first)
		return;
	request->program->analysis.is_first = false;
	snprintf(session.failure, sizeof session.failure, "%s", why ? why : "");
	if (why && session.settings.each_process) {
		note("PROBE: %s", why);
		results_discard();
	}
	STORE(session.start, why ? START_FAILED : START_DONE);
	session_wake();
}

static bool analyse(struct request_in_hand *request, bool (*answer)(struct inquiry *, struct vec *))
{
	struct inquiry inquiry = {&session.catalog, &request->program->analysis, &request->asker, request->message};
	bool good;

	STORE(is_asked, true);
	pthread_mutex_lock(&session.analysis_lock);
	good = answer(&inquiry, &request->answer);
	pthread_mutex_unlock(&session.analysis_lock);
	return good;
}

static bool answer_request(struct request_in_hand *request, enum request kind)
{
	switch (kind) {
	case REQUEST_SITES:
		return analyse(request, answer_sites);
	case REQUEST_OUTCOMES:
		return analyse(request, answer_outcomes);
	case REQUEST_BRANCH_TARGETS:
		return analyse(request, answer_branch_targets);
	case REQUEST_IS_BRANCH_TARGET:
		return analyse(request, answer_is_branch_target);
	case REQUEST_RUNS_BLOCKED:
		return analyse(request, answer_runs_blocked);
	case REQUEST_NAME:
		return analyse(request, answer_name);
	case REQUEST_GENERATED:
		return analyse(request, answer_generated);
	case REQUEST_MAPS:
		return analyse(request, answer_maps);
	case REQUEST_CALL_NUMBER:
		return answer_call_number(&request->program->channel,
					  session.settings.each_process ? &request->asker.id : NULL, &request->message,
					  &request->answer);
	case REQUEST_CHANNEL:
		return answer_channel(request);
	case REQUEST_REPORT:
		if (session.settings.each_process)
			results_report(request->asker.id);
		return true;
	case REQUEST_RESUME:
		take_back_exec(request->asker.id);
		return true;
	case REQUEST_STARTED:
		hear_of_start(request);
		return true;
	default:
		return complain("the question is malformed");
	}
}

static void put_answer(struct channel *channel, struct mailbox *mailbox, const void *answer, size_t size, int error)
{
	void *buffer = size <= LOAD(mailbox->capacity) ? channel_at(channel, LOAD(mailbox->buffer), size) : NULL;
	shared_offset larger = buffer ? 0 : channel_add(channel, answer, size);

	if (buffer && size)
		memcpy(buffer, answer, size);
	if (larger) {
		mailbox->buffer = larger;
		mailbox->capacity = size;
	}
	mailbox->size = buffer || larger ? size : 0;
	mailbox->error = buffer || larger ? error : -ENOMEM;
}

/* The question is copied first, so that the program cannot change it while we read. */
static void serve_mailbox(struct program *program, struct mailbox *mailbox)
{
	struct request_in_hand request = {
		program, {mailbox->sender, &program->channel, session.settings.token}, .error = -EINVAL};
	uint32_t size = LOAD(mailbox->size);
	const void *shared =
		size <= QUESTION_BYTES_MAX ? channel_at(&program->channel, LOAD(mailbox->buffer), size) : NULL;
	char *copy = shared ? malloc(size + 1) : NULL;
	bool good;

	request.message = (struct message){copy ? memcpy(copy, shared, size) : NULL, size};
	good = copy ? answer_request(&request, LOAD(mailbox->request)) : complain("the question is too large");
	if (LOAD(mailbox->unattended)) {
		request.answer.size = 0;
		mailbox->sender.pid = 0;
	}
	if (good)
		put_answer(&program->channel, mailbox, request.answer.data, request.answer.size, 0);
	else
		put_answer(&program->channel, mailbox, last_complaint(), strlen(last_complaint()) + 1, request.error);
	__atomic_store_n(&mailbox->state, MAILBOX_ANSWERED, __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&mailbox->unattended, __ATOMIC_SEQ_CST))
		SWAP_IF(mailbox->state, &(uint32_t){MAILBOX_ANSWERED}, MAILBOX_FREE);
	futex_wake(&mailbox->state);
	asker_free(&request.asker);
	vec_free(&request.answer);
	free(copy);
}

/* A process may be killed while it holds one. */
static void free_abandoned_mailboxes(struct channel_header *header)
{
	for (struct mailbox *mailbox = header->mailboxes; mailbox < header->mailboxes + MAILBOXES; mailbox++) {
		uint32_t state = LOAD(mailbox->state);
		struct process_id sender = mailbox->sender;

		if ((state == MAILBOX_ANSWERED || state == MAILBOX_FILLING) && sender.pid &&
		    process_has_ended(sender) && same_process(sender, mailbox->sender)) {
			mailbox->sender.pid = 0;
			SWAP_IF(mailbox->state, &state, MAILBOX_FREE);
		}
	}
}

static void serve_until_over(struct program *program)
{
	struct channel_header *header = program->channel.header;
	uint64_t idle = IDLE_FIRST_NS, checked_at = clock_ns();

	while (LOAD(program->is_listed) && !LOAD(session.is_closed)) {
		bool was_rung = __atomic_exchange_n(&header->doorbell, 0, __ATOMIC_SEQ_CST), was_asked = false;

		for (struct mailbox *mailbox = header->mailboxes; mailbox < header->mailboxes + MAILBOXES; mailbox++) {
			if (LOAD(mailbox->state) != MAILBOX_ASKED)
				continue;
			serve_mailbox(program, mailbox);
			was_asked = true;
		}
		if (was_rung && !was_asked)
			session_wake();
		if (clock_ns() - checked_at > MAILBOX_CHECK_NS) {
			free_abandoned_mailboxes(header);
			checked_at = clock_ns();
		}
		idle = was_asked ? IDLE_FIRST_NS : MIN(2 * idle, IDLE_MAX_NS);
		if (LOAD(program->is_listed))
			futex_wait_for_ring(&header->doorbell, idle);
	}
}

/* The kernel marks a robust futex when its owner dies. The list is in our own memory, out of the program's reach. */
static void *run_server(void *context)
{
	struct program *program = context;
	uint32_t *owner = &program->channel.header->owner;
	struct robust_list_head head;
	struct robust_list entry = {&head.list};

	head = (struct robust_list_head){{&entry}, (long)((uintptr_t)owner - (uintptr_t)&entry)};
	syscall(SYS_set_robust_list, &head, sizeof head);
	SWAP_IF(*owner, &(uint32_t){OWNER_TO_COME}, gettid());
	serve_until_over(program);
	STORE(*owner, 0);
	syscall(SYS_set_robust_list, NULL, sizeof head);
	program_release(program);
	return NULL;
}

/* The other threads may be busy for long, with a large file or a slow reader. */
static void *show_life(void *unused)
{
	while (!LOAD(session.is_closed)) {
		usleep(PULSE_US);
		pthread_mutex_lock(&session.programs_lock);
		for (struct program *program = session.programs; program; program = program->next)
			ADD(program->channel.header->pulse, 1);
		pthread_mutex_unlock(&session.programs_lock);
	}
	return unused;
}

void serve_ahead(const char *command)
{
	char found[PATH_MAX];

	pthread_mutex_lock(&session.analysis_lock);
	if (!LOAD(is_asked) && (strchr(command, '/') || search_path(command, found) == 0))
		answers_prepare(session.options, strchr(command, '/') ? command : found, &is_asked);
	pthread_mutex_unlock(&session.analysis_lock);
}

struct program *serve(struct serving *serving)
{
	static bool shows_life;
	struct program *program = malloc(sizeof *program);
	bool started = program;

	if (!program) {
		complain("out of memory");
	} else {
		*program = (struct program){.channel = serving->channel,
					    .starter = serving->starter,
					    .made_at = clock_ns(),
					    .holders = 2 + serving->is_held,
					    .is_listed = true};
		program->analysis = (struct program_state){.channel = &program->channel, .is_first = serving->is_first};
		snprintf(program->name, sizeof program->name, "%s", serving->name);
	}
	pthread_mutex_lock(&session.programs_lock);
	shows_life = shows_life || start_thread(show_life, NULL);
	started = started && shows_life && (!LOAD(session.takes_no_more) || complain("the session is over")) &&
		  start_thread(run_server, program);
	if (started) {
		program->next = session.programs;
		STORE(session.programs, program);
	}
	pthread_mutex_unlock(&session.programs_lock);
	if (started)
		return program;
	channel_close(&serving->channel);
	free(program);
	return NULL;
}
