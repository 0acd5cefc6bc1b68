#include "cli/serve/results.h"

#include "cli/serve/lanes.h"
#include "cli/serve/plant.h"
#include "cli/serve/reports.h"
#include "formats/unprobed.h"
#include "report/views/reporter.h"
#include "session/clock.h"
#include "session/process_id.h"

#define JOINING_NS SECOND /* a program that has not joined by then is not going to */

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names */
#define EACH_PROGRAM(it) for (struct program *it = LOAD(session.programs); it; it = it->next)
#define EACH_LANE_IN_USE(program, it)                     \
	VEC_EACH(&program->lanes, struct lane_reader, it) \
		if (it->reporter)
/* NOLINTEND(bugprone-macro-parentheses) */

static void lock(void)
{
	pthread_mutex_lock(&session.results_lock);
}

static void unlock(void)
{
	pthread_mutex_unlock(&session.results_lock);
}

static void drain_all(void)
{
	EACH_PROGRAM(program)
	{
		lanes_discover(program);
		EACH_LANE_IN_USE(program, reader)
		reporter_drain(reader);
	}
}

static void end_round(void)
{
	for (struct report *report = reports; report; report = report->next)
		reporter_end_round(&report->reporter);
}

void results_read(void)
{
	lock();
	drain_all();
	end_round();
	unlock();
}

static bool has_joined(const struct program *program)
{
	return LOAD(program->channel.header->joined) || program->analysis.bound;
}

static void note_if_never_joined(const struct program *program)
{
	if (!has_joined(program) && program->starter.pid && !LOAD(program->is_cancelled))
		note_unprobed(program->starter, program->name,
			      plant_failure(program->starter) ?: "it did not get as far as loading the agent", false);
}

static bool is_over(const struct program *program)
{
	if (program->channel.fd < 0 && !has_joined(program))
		return LOAD(program->is_cancelled) || process_has_ended(program->starter);
	return !channel_is_used(&program->channel);
}

/* The other channels are read in the same round, so that a trace stays in order. This one lasts until it is over. */
static void retire(struct program *program)
{
	struct program **link = &session.programs;

	lanes_discover(program);
	EACH_LANE_IN_USE(program, reader)
	lane_recycle(program, reader);
	note_if_never_joined(program);
	pthread_mutex_lock(&session.programs_lock);
	while (*link != program)
		link = &(*link)->next;
	STORE(*link, program->next);
	pthread_mutex_unlock(&session.programs_lock);
	__atomic_store_n(&program->is_listed, false, __ATOMIC_SEQ_CST);
	__atomic_store_n(&program->channel.header->doorbell, 1, __ATOMIC_SEQ_CST);
	futex_wake(&program->channel.header->doorbell);
	drain_all();
	end_round();
	program_release(program);
}

void results_retire_programs(void)
{
	lock();
	for (struct program *program = LOAD(session.programs), *next; program; program = next) {
		next = program->next;
		if (is_over(program))
			retire(program);
	}
	unlock();
}

static struct hash_map totals_of(struct report *report, bool is_last)
{
	struct hash_map totals;

	drain_all();
	totals = reporter_totals(&report->reporter);
	EACH_PROGRAM(program)
	EACH_LANE_IN_USE(program, reader)
	if (reader->reporter == &report->reporter)
		reporter_gather(reader, &totals, is_last);
	report->reporter.missed += losses.missed;
	report->reporter.dropped += losses.dropped;
	losses = (struct losses){0};
	return totals;
}

static void write_once(struct report *report)
{
	struct hash_map totals;

	if (!report || report->is_written)
		return;
	totals = totals_of(report, true);
	report_write(report, &totals);
}

/* A process is asked about once in a sweep, however many threads it has. */
static bool has_ended(struct hash_map *known, struct process_id process)
{
	enum { LIVES = 1, ENDED };
	uint64_t *fate = process.pid ? hash_map_put(known, (uint64_t)process.namespace << 32 | process.pid) : NULL;

	if (fate && !*fate)
		*fate = process_has_ended(process) ? ENDED : LIVES;
	return fate && *fate == ENDED;
}

static bool has_lanes(const struct report *report)
{
	EACH_PROGRAM(program)
	EACH_LANE_IN_USE(program, reader)
	if (reader->reporter == &report->reporter)
		return true;
	return false;
}

void results_sweep_processes(void)
{
	struct hash_map known = {0};

	lock();
	EACH_PROGRAM(program)
	{
		lanes_discover(program);
		EACH_LANE_IN_USE(program, reader)
		if (LOAD(reader->lane->state) == LANE_OWNED && has_ended(&known, reader->owner))
			lane_recycle(program, reader);
	}
	drain_all();
	end_round();
	for (struct report *report = reports, *next; session.settings.each_process && report; report = next) {
		next = report->next;
		if (!has_ended(&known, report->process))
			continue;
		write_once(report);
		if (!has_lanes(report))
			report_free(report);
	}
	unlock();
	hash_map_free(&known);
}

void results_start_interval(void)
{
	lock();
	reports->reporter.interval.start_ns = clock_ns();
	unlock();
}

void results_print(void)
{
	struct hash_map totals;

	lock();
	totals = totals_of(reports, false);
	report_print(reports, &totals);
	unlock();
}

void results_report(struct process_id process)
{
	lock();
	write_once(report_of(process));
	unlock();
}

void results_resume(struct process_id process)
{
	lock();
	for (struct report *report = reports; report; report = report->next)
		if (same_process(report->process, process))
			report_resume(report);
	unlock();
}

static void add_note(pid_t pid, const char *program, const char *reason, bool is_whole)
{
	lock();
	if (!unprobed_add(&reports->reporter.unprobed, pid, program, reason, is_whole))
		losses.dropped++;
	unlock();
}

void results_note_unprobed(pid_t pid, const char *program, const char *reason)
{
	add_note(pid, program, reason, false);
}

void results_note_hazard(pid_t pid, const char *program, const char *reason)
{
	add_note(pid, program, reason, true);
}

bool results_finish(void)
{
	bool good;

	results_retire_programs();
	lock();
	EACH_PROGRAM(program)
	if (clock_ns() - program->made_at > JOINING_NS)
		note_if_never_joined(program);
	drain_all();
	for (struct report *report = reports; report; report = report->next)
		write_once(report);
	good = !reports || report_is_good(reports);
	unlock();
	return good;
}

void results_discard(void)
{
	lock();
	for (struct report *report = reports; report; report = report->next)
		output_close(&report->output);
	unlock();
}
