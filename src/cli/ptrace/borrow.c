/* Chooses the thread and the moment. */
#include "cli/ptrace/borrow.h"

#include <errno.h>
#include <setjmp.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash_map.h"
#include "cli/ptrace/errand.h"
#include "cli/ptrace/finish_call.h"
#include "cli/ptrace/helper.h"
#include "cli/ptrace/permission.h"
#include "cli/ptrace/rseq.h"
#include "cli/ptrace/safe_point.h"
#include "cli/ptrace/thread_status.h"
#include "query/complaint.h"
#include "session/clock.h"

#define WATCH_NS (20 * MILLISECOND)
#define WATCH_ROUNDS 30
#define HANDLER_ROUNDS_ALONE 4
#define MAPS_LAST_NS (50 * MILLISECOND)
#define CUT_CALLS_AFTER_NS (100 * MILLISECOND)
#define PATIENT_AFTER_NS (1000 * MILLISECOND)
#define GIVE_UP_AFTER_NS (5000 * MILLISECOND)
#define STOP_WAIT_NS (20000 * MILLISECOND)
#define ROUNDS_LEAST 2000 /* a slow or busy machine gets up to six times as long to make these */
#define ROUND_PAUSE_US 200
#define SURVEY_IDLE_NS (300 * MILLISECOND) /* and so many rounds, in which no thread settles */
#define SURVEY_IDLE_ROUNDS 100
#define SURVEY_LISTS 2 /* a thread may start another before its own turn */
#define DOUBTS_MAX 8
#define IS_SETTLED UINT64_MAX

struct borrowed {
	const struct address_space *space;
	struct errand errand;
};

struct search {
	const struct borrow_request *request;
	struct helper *helper;
	struct address_space space;
	uintptr_t syscall_end;
	uint64_t start, waited, rounds, maps_read_at;
	enum borrow_result result;
	bool withdrawn;			/* this process only finishes a call, and has no answer to give */
	struct vec tids, seen_in_calls; /* of pid_t */
	sigjmp_buf resume_search;

	const struct survey *survey; /* or NULL */
	struct hash_map doubts;	     /* for each thread, how many it has raised, or IS_SETTLED */
	uint64_t lists, settled_at, settled_in_round;
};

/* Threads are tried in this order. */
enum disturbance { WAKES_SLEEPER, STOPS_RUNNER, CUTS_CALL, HARMS };

pid_t borrowed_tid(const struct borrowed *thread)
{
	return thread->errand.tracee->tid;
}

uint64_t *borrowed_signal_mask(struct borrowed *thread)
{
	return &thread->errand.signal_mask;
}

bool borrowed_read(const struct borrowed *thread, uintptr_t address, void *to, size_t size)
{
	return space_read(thread->space, address, to, size);
}

bool borrowed_write(const struct borrowed *thread, uintptr_t address, const void *from, size_t size)
{
	return space_write(thread->space, address, from, size);
}

long borrowed_syscall(struct borrowed *thread, long number, const uint64_t args[6])
{
	return errand_syscall(&thread->errand, number, args);
}

bool borrowed_call(struct borrowed *thread, uintptr_t stack_top, uintptr_t function, uint64_t a, uint64_t b,
		   uint64_t *result)
{
	return errand_call(&thread->errand, stack_top, function, a, b, result);
}

static enum borrow_result complain_of_stop(void)
{
	complain("it is stopped; send it SIGCONT first");
	return BORROW_FAILED;
}

static enum borrow_result explain_refusal(const struct tracee *tracee)
{
	struct thread_status status = thread_status(tracee->pid, tracee->tid);

	if (has_exited(&status) || (status.tracer && is_brief_tracer(status.tracer)))
		return BORROW_RETRY;
	if (status.tracer) {
		complain("it is already traced by process %d", status.tracer);
		return BORROW_FAILED;
	}
	/* We could open its memory, which takes the same permission, so a tracer has most likely just let go. */
	complain_of_permission(tracee->pid);
	return BORROW_RETRY;
}

/* A handler gets time to return, and the other threads get their turn, also those that are watched first. */
static enum safety safety_needed(const struct search *search)
{
	bool is_alone = VEC_COUNT(&search->tids, pid_t) == 1;

	if (search->waited > PATIENT_AFTER_NS)
		return LIKELY_SAFE;
	if (is_alone ? search->rounds > HANDLER_ROUNDS_ALONE
		     : search->waited > 2 * WATCH_NS && search->rounds / 2 > WATCH_ROUNDS)
		return SAFE_IN_HANDLER;
	return SAFE;
}

static enum borrow_result work_if_safe(struct search *search, struct tracee *tracee)
{
	const struct borrow_request *request = search->request;
	struct borrowed thread = {&search->space};
	enum borrow_result result;

	if (tracee->process_stopped)
		return complain_of_stop();
	if (tracee->signal || !arch_remote_can_run(tracee->tid) ||
	    safety_of_point(&search->space, tracee, request->calls_libc) < safety_needed(search))
		return BORROW_RETRY;
	abort_rseq_section(&search->space, tracee);
	errand_begin(&thread.errand, tracee, search->syscall_end);
	result = request->work(&thread, request->context);
	errand_end(&thread.errand);
	return result;
}

static enum borrow_result note_sighting(struct search *search, pid_t tid, enum sighting sighting)
{
	uint64_t *doubts = hash_map_put(&search->doubts, tid);

	if (!doubts || (sighting == IN_DOUBT && ++*doubts > DOUBTS_MAX))
		return BORROW_FAILED;
	if (sighting == SETTLED) {
		*doubts = IS_SETTLED;
		search->settled_at = clock_ns();
		search->settled_in_round = search->rounds;
	}
	return BORROW_RETRY;
}

static enum borrow_result use_stop(struct search *search, struct tracee *tracee)
{
	const struct survey *survey = search->survey;

	if (!survey)
		return work_if_safe(search, tracee);
	return note_sighting(search, tracee->tid, survey->look_at_stopped(&search->space, tracee, survey->context));
}

/* Only this process can finish the call, so if the search has to go on, a fork of it does that. */
static void leave_to_finish(void *context)
{
	struct search *search = context;
	pid_t successor = search->result == BORROW_RETRY ? fork() : -1;

	search->helper->outlives_answer = true;
	if (!successor)
		siglongjmp(search->resume_search, 1);
	if (successor > 0)
		helper_withdraw(search->space.memory);
	else
		helper_answer(search->helper, search->result == BORROW_DONE, search->space.memory);
	search->withdrawn = true;
	/* The caller's directory may be one to unmount. */
	(void)!chdir("/");
}

static void try_thread(struct search *search, pid_t tid, const struct remote_syscall *before)
{
	struct tracee tracee = {search->request->pid, tid};
	struct partial_call partial;
	int error = tracee_seize(&tracee, before, clock_ns() + STOP_WAIT_NS);

	if (error == ETIMEDOUT) {
		complain("its thread %d is stuck in the kernel", tid);
		search->result = BORROW_FAILED;
	} else if (error == EPERM) {
		search->result = explain_refusal(&tracee);
	}
	if (error)
		return;
	search->result = use_stop(search, &tracee);
	if (!tracee.signal && !tracee.process_stopped && partial_call_begin(&partial, &search->space, &tracee))
		finish_call(&tracee, &partial, leave_to_finish, search);
	else
		tracee_release(&tracee);
	if (search->withdrawn)
		_exit(0);
}

static bool is_among(const struct vec *tids, pid_t tid)
{
	VEC_EACH(tids, const pid_t, other)
		if (*other == tid)
			return true;
	return false;
}

/*
 * A running thread may be inside a call. Where the stop would lose that call's arguments, we watch the thread first.
 * If it is seen asleep in a call that could be cut, it is to be stopped when it next sleeps, and they are known.
 */
static bool may_stop_runner(const struct search *search, pid_t tid)
{
	return arch_stop_keeps_arguments || search->waited > PATIENT_AFTER_NS ||
	       (search->waited > WATCH_NS && search->rounds > WATCH_ROUNDS && !is_among(&search->seen_in_calls, tid));
}

static enum disturbance disturbance_of_stop(struct search *search, pid_t tid, struct remote_syscall *call)
{
	*call = sleeping_syscall(search->request->pid, tid);
	if (call->number < 0)
		return may_stop_runner(search, tid) ? STOPS_RUNNER : HARMS;
	if (!could_be_cut_short(call))
		return WAKES_SLEEPER;
	if (!is_among(&search->seen_in_calls, tid))
		vec_append(&search->seen_in_calls, &tid, sizeof tid);
	return can_be_finished(&search->space, call) ? CUTS_CALL : HARMS;
}

/* The thread's call is looked at again just before the stop. */
static void consider_thread(struct search *search, pid_t tid, enum disturbance wanted)
{
	struct thread_status status;
	struct remote_syscall call;

	if (disturbance_of_stop(search, tid, &call) != wanted)
		return;
	status = thread_status(search->request->pid, tid);
	if (status.state == 'T')
		search->result = complain_of_stop();
	else if (status.tracer && is_brief_tracer(status.tracer))
		ask_for_thread(status.tracer);
	else if (!has_exited(&status) && (status.state != 'D' || search->waited > PATIENT_AFTER_NS) &&
		 disturbance_of_stop(search, tid, &call) == wanted)
		try_thread(search, tid, &call);
}

static bool read_address_space(struct search *search)
{
	space_close(&search->space);
	/* The thread that it was read through may have exited meanwhile. */
	for (int tries = 1; !space_open(search->request->pid, &search->space); tries++) {
		space_close(&search->space);
		if (tries == 3)
			return false;
	}
	prepare_safe_points(&search->space, search->request->calls_libc);
	search->syscall_end = space_find_syscall(&search->space);
	search->maps_read_at = clock_ns();
	return true;
}

static void try_each_thread(struct search *search)
{
	enum disturbance worst = search->waited > CUT_CALLS_AFTER_NS ? CUTS_CALL : STOPS_RUNNER;

	search->tids.size = 0;
	if (list_threads(search->request->pid, &search->tids)) {
		complain("it has exited");
		search->result = BORROW_FAILED;
	} else if (clock_ns() - search->maps_read_at > MAPS_LAST_NS && !read_address_space(search)) {
		search->result = BORROW_FAILED;
	}
	for (enum disturbance wanted = WAKES_SLEEPER; wanted <= worst; wanted++)
		VEC_EACH(&search->tids, const pid_t, tid)
			if (search->result == BORROW_RETRY)
				consider_thread(search, *tid, wanted);
}

static void search_for_thread(struct helper *helper, const void *request)
{
	static struct search search;

	search = (struct search){request, helper, {.memory = -1}, .start = clock_ns(), .result = BORROW_RETRY};
	complain("no thread came to a point where %s is safe",
		 search.request->calls_libc ? "loading a library" : "borrowing it");
	sigsetjmp(search.resume_search, false);
	while (search.result == BORROW_RETRY) {
		search.waited = clock_ns() - search.start;
		if (search.waited > GIVE_UP_AFTER_NS * (search.rounds < ROUNDS_LEAST ? 6 : 1))
			break;
		if (search.rounds++)
			usleep(ROUND_PAUSE_US);
		try_each_thread(&search);
	}
	helper_answer(search.helper, search.result == BORROW_DONE, -1);
}

bool borrow_thread(const struct borrow_request *request)
{
	return run_in_helper(search_for_thread, request, request->context, request->context_size);
}

/* What was seen of a sleeper counts only if it slept throughout. */
static enum sighting look_without_stop(struct search *search, pid_t tid, struct thread_status *status)
{
	const struct survey *survey = search->survey;
	uint64_t switches = status->switches;
	struct remote_syscall call = sleeping_syscall(survey->pid, tid);
	enum sighting sighting;

	if (call.number < 0)
		return IN_DOUBT;
	sighting = survey->look_at_sleeper(&search->space, tid, &call, survey->context);
	*status = thread_status(survey->pid, tid);
	return status->state != 'R' && status->switches == switches ? sighting : IN_DOUBT;
}

/* A tracer that finishes a call would put the thread's old registers back, so it is not asked for the thread. */
static void survey_thread(struct search *search, pid_t tid)
{
	enum disturbance worst = search->waited > CUT_CALLS_AFTER_NS ? CUTS_CALL : STOPS_RUNNER;
	struct thread_status status = thread_status(search->survey->pid, tid);
	enum sighting sighting = has_exited(&status) ? SETTLED : look_without_stop(search, tid, &status);
	struct remote_syscall call;

	if (sighting != IN_DOUBT)
		search->result = note_sighting(search, tid, sighting);
	else if (!status.tracer && status.state != 'D' && disturbance_of_stop(search, tid, &call) <= worst)
		try_thread(search, tid, &call);
}

/* Returns whether all threads of the list were settled already. */
static bool survey_listed_threads(struct search *search)
{
	bool all_settled = true;

	VEC_EACH(&search->tids, const pid_t, tid)
		if (search->result == BORROW_RETRY && hash_map_get(&search->doubts, *tid) != IS_SETTLED) {
			all_settled = false;
			survey_thread(search, *tid);
		}
	return all_settled;
}

static void survey_round(struct search *search)
{
	const struct survey *survey = search->survey;

	if (!survey_listed_threads(search))
		return;
	search->tids.size = 0;
	if (list_threads(survey->pid, &search->tids) || !read_address_space(search))
		search->result = BORROW_FAILED;
	else if (search->lists++ == SURVEY_LISTS)
		search->result = survey->conclude(&search->space, survey->context) ? BORROW_DONE : BORROW_FAILED;
}

static void run_survey(struct helper *helper, const void *survey)
{
	static struct borrow_request request;
	static struct search search;

	request.pid = ((const struct survey *)survey)->pid;
	search = (struct search){&request, helper, {.memory = -1}, .result = BORROW_RETRY, .survey = survey};
	search.start = search.settled_at = clock_ns();
	sigsetjmp(search.resume_search, false);
	while (search.result == BORROW_RETRY && (clock_ns() - search.settled_at < SURVEY_IDLE_NS ||
						 search.rounds - search.settled_in_round < SURVEY_IDLE_ROUNDS)) {
		search.waited = clock_ns() - search.start;
		if (search.rounds++ > search.settled_in_round + 1)
			usleep(ROUND_PAUSE_US);
		survey_round(&search);
	}
	helper_answer(search.helper, search.result == BORROW_DONE, -1);
}

bool survey_threads(const struct survey *survey)
{
	return run_in_helper(run_survey, survey, NULL, 0);
}
