#include "cli/serve/plant.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/syscalls.h"
#include "cli/common/agent_image.h"
#include "cli/common/describe_runtime.h"
#include "cli/common/threads.h"
#include "cli/serve/session.h"
#include "cli/serve/unplant.h"
#include "core/elf/elf_file.h"
#include "session/clock.h"
#include "session/control.h"

#define BOOTSTRAP_MAX 256
#define PAUSE_FIRST_US 20
#define PAUSE_MAX_US 2000
#define LAST_WAIT_NS SECOND
#define START_BYTES (512 << 10) /* for the first stack and the vDSO, and for the agent to start in */

struct tracing {
	struct tracing *next;
	struct planting planting;
	struct process_id process;
	pid_t pid, tid;
	int *error; /* for the thread that waits to hear whether it can be traced */
	bool is_called_off;
};

struct failure {
	struct process_id process;
	char *why;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct tracing *tracings;
static struct vec failures; /* of struct failure */

static bool write_image(int fd, const struct agent_image *image, const struct runtime *described)
{
	off_t at = (off_t)(image->control_area + offsetof(struct control, runtime));

	return (pwrite(fd, image->bytes, image->file_size, 0) == (ssize_t)image->file_size &&
		ftruncate(fd, (off_t)image->size) == 0 &&
		pwrite(fd, described, sizeof *described, at) == sizeof *described) ||
	       complain("cannot copy %s: %s", session.agent, strerror(errno));
}

static uint64_t soft_limit(const struct vec *limits, const char *name)
{
	const char *line = limits->size ? strstr(limits->data, name) : NULL;
	char *end = NULL;
	uint64_t limit = line ? strtoull(line + strlen(name), &end, 10) : 0;

	return line && end != line + strlen(name) ? limit : UINT64_MAX;
}

/* A bootstrap that cannot map the agent has no way back into the program. */
static bool has_room(pid_t pid, int program, uint64_t agent_size)
{
	uint64_t all = agent_size + START_BYTES, data = all;
	struct vec limits = {0};
	struct elf_file file;
	bool fits;

	if (!elf_file_map(program, &file)) {
		size_t count = 0;
		const Elf64_Phdr *segments = elf_file_segments(&file, &count);

		for (size_t i = 0; segments && i < count; i++) {
			uint64_t size = segments[i].p_type == PT_LOAD ? segments[i].p_memsz : 0;

			all += size;
			data += segments[i].p_flags & PF_W ? size : 0;
		}
		elf_file_close(&file);
	}
	fits = read_thread_file(pid, pid, "limits", &limits) ||
	       (all <= soft_limit(&limits, "Max address space") && data <= soft_limit(&limits, "Max data size"));
	vec_free(&limits);
	return fits;
}

/* The bootstrap stays within the entry point's page, so near the end of that it ends there. Or 0. */
static uintptr_t bootstrap_place(uintptr_t entry)
{
	size_t size = arch_bootstrap_end - arch_bootstrap;

	if (entry % PAGE_MIN + size > PAGE_MIN)
		entry -= arch_bootstrap_last - arch_bootstrap;
	return entry % PAGE_MIN + size > PAGE_MIN ? 0 : entry;
}

bool plant_prepare(struct planting *planting, pid_t pid, int program, int image, int its_image)
{
	const struct agent_image *agent = agent_image(session.agent);
	struct runtime described;
	const char *why = describe_runtime(program, &described);

	if (!why && !described.is_static)
		why = "it is a loader that does not go by a loader's name";
	if (!why && session.options->subcommand->operands == TAKES_HANDLERS)
		why = LOAD_REFUSAL;
	if (!why && described.entry && !bootstrap_place(described.entry))
		why = "its entry point is the last byte of a page";
	if (!why && agent && !has_room(pid, program, agent->size))
		why = "its limit on memory leaves no room for the agent";
	if (why)
		return complain("%s", why);
	if (!agent || !write_image(image, agent, &described))
		return false;
	planting->values = (struct bootstrap_values){its_image, agent->size, agent->text_size, agent->static_entry};
	return (fstat(program, &planting->program) == 0 && fstat(image, &planting->image) == 0) ||
	       complain("its file cannot be read");
}

/* A stacked file system may show another inode for the program than for its path. */
static bool is_as_prepared(const struct planting *planting, pid_t pid)
{
	struct stat program, image;
	char exe[64], fd[64];

	snprintf(exe, sizeof exe, "/proc/%d/exe", pid);
	snprintf(fd, sizeof fd, "/proc/%d/fd/%d", pid, (int)planting->values.fd);
	return stat(exe, &program) == 0 && stat(fd, &image) == 0 && image.st_ino == planting->image.st_ino &&
	       image.st_dev == planting->image.st_dev && program.st_size == planting->program.st_size &&
	       memcmp(&program.st_mtim, &planting->program.st_mtim, sizeof program.st_mtim) == 0;
}

/* Or 0, if it has a loader or privileges after all. */
static uintptr_t entry_of(pid_t pid)
{
	struct vec auxv = {0};
	uintptr_t entry = 0;
	bool is_plain = true;

	read_thread_file(pid, pid, "auxv", &auxv);
	auxv.size = align_down(auxv.size, sizeof(Elf64_auxv_t));
	VEC_EACH(&auxv, const Elf64_auxv_t, item) {
		entry = item->a_type == AT_ENTRY ? item->a_un.a_val : entry;
		is_plain &= (item->a_type != AT_BASE && item->a_type != AT_SECURE) || !item->a_un.a_val;
	}
	vec_free(&auxv);
	return is_plain ? entry : 0;
}

bool plant_now(const struct planting *planting, pid_t pid)
{
	size_t size = arch_bootstrap_end - arch_bootstrap;
	uintptr_t at = bootstrap_place(entry_of(pid));
	uint8_t code[BOOTSTRAP_MAX];
	char path[64];
	bool is_written;
	int memory;

	if (!at || !is_as_prepared(planting, pid))
		return complain("it cannot be looked at after its exec(), or its file has changed");
	memcpy(code, arch_bootstrap, size);
	memcpy(code + (arch_bootstrap_values - arch_bootstrap), &planting->values, sizeof planting->values);
	snprintf(path, sizeof path, "/proc/%d/mem", pid);
	memory = open(path, O_WRONLY | O_CLOEXEC);
	is_written = memory >= 0 && pwrite(memory, code, size, (off_t)at) == (ssize_t)size;
	if (!is_written)
		complain("it is static, and the kernel does not let us write to its memory: %s", strerror(errno));
	if (memory >= 0)
		close(memory);
	return is_written;
}

/* exec() closes both ends of this pipe, and the second to go is told of the first by a signal of our choice. */
bool stop_after_exec(void)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return false;
	for (size_t i = 0; i < COUNT_OF(ends); i++)
		if (fcntl(ends[i], F_SETOWN, getpid()) || fcntl(ends[i], F_SETSIG, SIGSTOP) ||
		    fcntl(ends[i], F_SETFL, O_ASYNC))
			return false;
	return true;
}

/* If its exec() has failed, it has said so and ended. */
bool plant_in_child(const struct planting *planting, pid_t pid)
{
	siginfo_t info = {0};
	bool is_planted;

	while (waitid(P_PID, pid, &info, WSTOPPED | WEXITED | WNOWAIT) && errno == EINTR)
		;
	if (info.si_code != CLD_STOPPED)
		return true;
	is_planted = plant_now(planting, pid);
	kill(pid, is_planted ? SIGCONT : SIGKILL);
	return is_planted;
}

static void give_up(const struct tracing *tracing, struct tracee *tracee)
{
	struct failure failure = {tracing->process};
	const char *rest = unplant(tracee) ? "" : "; it may keep our variables and descriptors";

	if (asprintf(&failure.why, "%s%s", last_complaint(), rest) >= 0 &&
	    !vec_append(&failures, &failure, sizeof failure))
		free(failure.why);
}

/*
 * A bootstrap that a security module or a filter stops has no way back into the program. Closing the channel has the
 * reason for giving up asked for, so the lock is held until that is known.
 */
static void plant_or_give_up(const struct tracing *tracing)
{
	struct tracee tracee = {tracing->pid, tracing->pid, .is_polled = true};

	if (!tracee_leave_exec(&tracee))
		return;
	pthread_mutex_lock(&lock);
	if (!rehearse_bootstrap(&tracee, &tracing->planting.values) || !plant_now(&tracing->planting, tracing->pid))
		give_up(tracing, &tracee);
	pthread_mutex_unlock(&lock);
}

const char *plant_failure(struct process_id process)
{
	const char *why = NULL;

	pthread_mutex_lock(&lock);
	VEC_EACH(&failures, const struct failure, failure)
		why = same_process(failure->process, process) ? failure->why : why;
	pthread_mutex_unlock(&lock);
	return why;
}

/* Returns whether it is still to be traced. */
static bool pass_stop(const struct tracing *tracing, pid_t tid, const siginfo_t *info)
{
	int event = info->si_code >> 8;
	long signal = event == PTRACE_EVENT_EXEC || event == PTRACE_EVENT_STOP ? 0 : info->si_signo;

	if (event == PTRACE_EVENT_EXEC)
		plant_or_give_up(tracing);
	if (event == PTRACE_EVENT_EXEC || LOAD(tracing->is_called_off)) {
		ptrace(PTRACE_DETACH, tid, 0, signal);
		return false;
	}
	ptrace(event == PTRACE_EVENT_STOP && info->si_signo != SIGTRAP ? PTRACE_LISTEN : PTRACE_CONT, tid, 0, signal);
	return true;
}

/*
 * The main thread's waits may take the news of a stop, so the thread itself is asked. exec() gives it its process's id.
 * The wait here reaps nothing, and fails once the thread has ended.
 */
static void follow_to_exec(const struct tracing *tracing)
{
	bool is_interrupted = false;
	siginfo_t info;

	for (useconds_t pause = PAUSE_FIRST_US; !waitid(P_ALL, 0, &info, WSTOPPED | WNOHANG | __WALL | __WNOTHREAD);
	     pause = MIN(pause + pause / 8, PAUSE_MAX_US)) {
		pid_t stopped = !ptrace(PTRACE_GETSIGINFO, tracing->tid, 0, &info)   ? tracing->tid
				: !ptrace(PTRACE_GETSIGINFO, tracing->pid, 0, &info) ? tracing->pid
										     : 0;

		if (stopped && !pass_stop(tracing, stopped, &info))
			return;
		if (!is_interrupted && LOAD(tracing->is_called_off))
			is_interrupted = !ptrace(PTRACE_INTERRUPT, tracing->tid, 0, 0);
		usleep(pause);
	}
}

/* A thread of ours does it, since Yama lets only an ancestor trace. */
static void *trace(void *context)
{
	struct tracing *tracing = context, **link = &tracings;
	int error = ptrace(PTRACE_SEIZE, tracing->tid, 0, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD) ? errno : 0;

	pthread_mutex_lock(&lock);
	*tracing->error = error;
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
	if (!error)
		follow_to_exec(tracing);
	pthread_mutex_lock(&lock);
	while (*link != tracing)
		link = &(*link)->next;
	STORE(*link, tracing->next);
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
	free(tracing);
	return NULL;
}

/* A program that got no bootstrap would keep our variables and descriptors. */
static void finish_tracings(void)
{
	for (uint64_t start = clock_ns(); LOAD(tracings) && clock_ns() - start < LAST_WAIT_NS;)
		usleep(PAUSE_MAX_US);
}

static pid_t id_in_own_namespace(pid_t pid, pid_t tid)
{
	struct vec status = {0};
	char *at = read_thread_file(pid, tid, "status", &status) ? "" : (char *)status_field(status.data, "NSpid");

	for (; *at >= '0' && *at <= '9'; at += strspn(at, " \t"))
		tid = (pid_t)strtol(at, &at, 10);
	vec_free(&status);
	return tid;
}

static pid_t find_thread(pid_t pid, pid_t its_tid)
{
	struct vec tids = {0};
	pid_t found = 0;

	list_threads(pid, &tids);
	VEC_EACH(&tids, const pid_t, tid)
		if (!found && id_in_own_namespace(pid, *tid) == its_tid)
			found = *tid;
	vec_free(&tids);
	return found;
}

bool plant_at_exec(const struct planting *planting, struct process_id process, pid_t pid, pid_t its_tid)
{
	static bool finishes;
	struct tracing *tracing = malloc(sizeof *tracing);
	int error = -1;

	if (!tracing)
		return complain("out of memory");
	*tracing = (struct tracing){NULL, *planting, process, pid, find_thread(pid, its_tid), &error};
	pthread_mutex_lock(&lock);
	finishes = finishes || !atexit(finish_tracings);
	tracing->next = tracings;
	if (start_thread(trace, tracing)) {
		STORE(tracings, tracing);
	} else {
		free(tracing);
		error = EAGAIN;
	}
	while (error < 0)
		pthread_cond_wait(&changed, &lock);
	pthread_mutex_unlock(&lock);
	return !error || complain("following exec() into a static program takes ptrace, which is forbidden or in use");
}

void plant_call_off(struct process_id process)
{
	pthread_mutex_lock(&lock);
	for (struct tracing *tracing = tracings; tracing;) {
		if (!same_process(tracing->process, process)) {
			tracing = tracing->next;
			continue;
		}
		STORE(tracing->is_called_off, true);
		pthread_cond_wait(&changed, &lock);
		tracing = tracings;
	}
	pthread_mutex_unlock(&lock);
}
