#include "cli/serve/session.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/common/find_agent.h"
#include "cli/common/note.h"
#include "cli/serve/call_numbers.h"
#include "compile/compile.h"
#include "session/clock.h"
#include "sys.h"

struct session session = {
	.results_lock = PTHREAD_MUTEX_INITIALIZER,
	.analysis_lock = PTHREAD_MUTEX_INITIALIZER,
	.programs_lock = PTHREAD_MUTEX_INITIALIZER,
};

static void choose_clock(struct settings *settings)
{
	settings->uses_system_clock = !clock_counter_is_sound();
	if (!settings->uses_system_clock)
		settings->ns_per_tick = clock_calibrate();
	settings->scaled_ns_per_tick = (uint64_t)(settings->ns_per_tick * 0x1p32);
	settings->start_ticks = settings->uses_system_clock ? clock_ns() : arch_ticks();
}

/* Calibrating takes time. */
static bool may_name_duration(const struct options *options)
{
	bool may = options->filter || (options->sum && strstr(options->sum, "duration")) ||
		   (options->hist && strstr(options->hist, "duration"));

	VEC_EACH(&options->by, const char *, text)
		may |= strstr(*text, "duration") != NULL;
	return may;
}

bool session_start(const struct options *options, uint64_t token)
{
	struct file_id agent;

	/* Each further arena would take 64 MB of address space. */
	mallopt(M_ARENA_MAX, 1);
	session.options = options;
	if (!check_expressions(options))
		return false;
	if (false_octal)
		note("%.*s is read as a decimal number; an octal one starts with 0o",
		     (int)strspn(false_octal, "01234567"), false_octal);
	if (!session.agent)
		session.agent = find_agent();
	if (!session.agent)
		return false;
	if (options->subcommand->operands == TAKES_HANDLERS)
		session.library = find_library();
	if (!token && getrandom(&token, sizeof token, 0) < 0)
		return complain("cannot get a random number: %s", strerror(errno));
	agent = file_id(session.agent);
	session.settings = (struct settings){
		.mode = options->mode,
		.has_filter = options_have_expressions(options) || options_keep_values(options),
		.force_trap = options->trap,
		.wants_stacks = options_need_stacks(options),
		.wants_code = options->code,
		.only_plans = options->subcommand->only_plans,
		.each_process = session.words,
		.token = token,
		.ns_per_tick = 1,
		.injection = options->injection,
		.agent_device = agent.device,
		.agent_inode = agent.inode,
	};
	if (options->subcommand->reads_clock || may_name_duration(options))
		choose_clock(&session.settings);
	return catalog_start(&session.catalog, options);
}

static shared_offset add_string(struct channel *channel, const char *text)
{
	return text ? channel_add(channel, text, strlen(text) + 1) : 0;
}

bool session_make_channel(struct channel *channel, const char *path, pid_t pid, bool is_first)
{
	struct settings *settings;

	if (!channel_create(channel, path, pid, &session.settings))
		return false;
	settings = &channel->header->settings;
	settings->is_first = is_first;
	settings->agent_path = add_string(channel, session.agent);
	settings->library_path = add_string(channel, session.library);
	settings->handlers_path = add_string(channel, session.options->file);
	return true;
}

void session_close(void)
{
	pthread_mutex_lock(&session.programs_lock);
	STORE(session.takes_no_more, true);
	STORE(session.is_closed, true);
	for (struct program *program = session.programs; program; program = program->next)
		STORE(program->channel.header->owner, 0);
	pthread_mutex_unlock(&session.programs_lock);
}

void session_wake(void)
{
	if (!__atomic_exchange_n(&session.doorbell, 1, __ATOMIC_SEQ_CST))
		futex_wake(&session.doorbell);
}

void program_release(struct program *program)
{
	if (__atomic_sub_fetch(&program->holders, 1, __ATOMIC_ACQ_REL))
		return;
	call_numbers_recall(&program->channel);
	program_state_free(&program->analysis);
	channel_close(&program->channel);
	vec_free(&program->lanes);
	hash_map_free(&program->seen);
	free(program);
}

void futex_wake(uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void futex_wait_for_ring(uint32_t *word, uint64_t ns)
{
	syscall(SYS_futex, word, FUTEX_WAIT, 0, &(struct timespec){(time_t)(ns / SECOND), (long)(ns % SECOND)}, NULL,
		0);
}
