#include "support.h"

#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define TESTS_MAX 128
#define SKIPPED 77
#define TIMEOUT_SECONDS 240

/* Ends the process if memory was lost. Only a build with LeakSanitizer has it. */
__attribute__((weak)) void __lsan_do_leak_check(void); /* NOLINT(bugprone-reserved-identifier) */

static struct CMUnitTest tests[TESTS_MAX];
static size_t test_count;
static char *program;

static void run_in_child(void **body)
{
	pid_t child;
	int status;

	fflush(NULL);
	child = fork();
	if (!child) {
		setenv("CMOCKA_TEST_ABORT", "1", 1);
		alarm(TIMEOUT_SECONDS);
		((void (*)(void)) * body)();
		/* exit() would do this, but would also run the parent's handlers and destructors. */
		if (__lsan_do_leak_check)
			__lsan_do_leak_check();
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	if (WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED)
		skip();
	if (status)
		fail_msg("the test ended with %s %d", WIFEXITED(status) ? "status" : "signal",
			 WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
}

static void left_out(void)
{
	skip_test("SKIP_TESTS names it");
}

void register_test(const char *name, void (*body)(void))
{
	const char *unwanted = getenv("SKIP_TESTS");

	if (test_count == TESTS_MAX)
		abort();
	if (unwanted && strstr(unwanted, name))
		body = left_out;
	tests[test_count++] =
		(struct CMUnitTest){.name = name, .test_func = run_in_child, .initial_state = (void *)body};
}

int main(int argc, char **argv)
{
	size_t chosen = argc > 1 ? 0 : test_count;

	program = argv[0];
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	for (size_t i = 0; i < test_count; i++)
		for (int word = 1; word < argc; word++)
			if (strcmp(argv[word], tests[i].name) == 0)
				tests[chosen++] = tests[i];
	return !chosen || _cmocka_run_group_tests(program, tests, chosen, NULL, NULL);
}

void skip_test(const char *why)
{
	fprintf(stderr, "skipped: %s\n", why);
	_exit(SKIPPED);
}

bool is_emulated(void)
{
	FILE *stat = fopen("/proc/self/stat", "r");
	char line[1024] = "", *field;

	assert_non_null(fgets(line, sizeof line, stat));
	fclose(stat);
	/* It makes up this file, with no threads in it. */
	field = strrchr(line, ')');
	for (int i = 0; i < 18; i++)
		field = strchr(field + 1, ' ');
	return strtol(field, NULL, 10) == 0;
}

const char *fixture(const char *name)
{
	static char path[PATH_MAX];
	char self[PATH_MAX];

	assert_non_null(realpath(program, self));
	snprintf(path, sizeof path, "%s/fixtures/%s", dirname(self), name);
	return path;
}

void tally_entry(struct probe_hit *hit, void *tally)
{
	(void)hit;
	__atomic_fetch_add(&((struct tally *)tally)->entries, 1, __ATOMIC_RELAXED);
}

void tally_return(struct probe_hit *hit, void *tally)
{
	(void)hit;
	__atomic_fetch_add(&((struct tally *)tally)->returns, 1, __ATOMIC_RELAXED);
}

static void be_rude(void)
{
	static volatile double zero;
	char text[80];

	snprintf(text, sizeof text, "%f %Lf %40s", 1 / zero, (long double)zero / 3, "");
	errno = EDOM;
}

void rude_entry(struct probe_hit *hit, void *tally)
{
	be_rude();
	tally_entry(hit, tally);
}

void rude_return(struct probe_hit *hit, void *tally)
{
	be_rude();
	tally_return(hit, tally);
}

struct probe_opts handlers(probe_handler *on_entry, probe_handler *on_return, void *data)
{
	return (struct probe_opts)PROBE_OPTS(.on_entry = on_entry, .on_return = on_return, .data = data);
}

struct probe *attach(const char *target, struct probe_opts opts)
{
	struct probe *probe = NULL;
	int error = probe_attach(target, &opts, &probe);

	if (error)
		fail_msg("attach: %s (%s)", probe_last_error(), strerror(-error));
	return probe;
}

struct probe *attach_at(const void *address, struct probe_opts opts)
{
	opts.address = (void *)address;
	return attach(NULL, opts);
}

struct probe *count_calls(const char *target, struct tally *tally)
{
	return attach(target, handlers(tally_entry, tally_return, tally));
}

void detach(struct probe *probe)
{
	if (probe_detach(probe))
		fail_msg("detach: %s", probe_last_error());
}

struct probe_info info_of(const struct probe *probe)
{
	struct probe_info info = {.size = sizeof info};

	assert_int_equal(probe_get_info(probe, &info), 0);
	return info;
}

struct probe_site site_of(const struct probe *probe, size_t index)
{
	struct probe_site site = {.size = sizeof site};

	assert_int_equal(probe_get_site(probe, index, &site), 0);
	return site;
}

void assert_refused(const char *target, struct probe_opts opts, int error, const char *words)
{
	struct probe *probe = NULL;
	int got = probe_attach(target, &opts, &probe);

	if (got != -error || !strstr(probe_last_error(), words))
		fail_msg("expected %s with \"%s\", got %s: %s", strerror(error), words, strerror(-got),
			 got ? probe_last_error() : "");
	assert_null(probe);
}

static void *sleep_for_good(void *started)
{
	pthread_barrier_wait(started);
	for (;;)
		pause();
	return NULL;
}

void assert_at_exits(const char *target, bool expected)
{
	struct tally tally = {0};
	struct probe *probe = count_calls(target, &tally);

	if (site_of(probe, 0).at_exits != expected)
		fail_msg("%s is %sprobed at its exits", target, expected ? "not " : "");
	detach(probe);
}

void become_threaded(void)
{
	static pthread_barrier_t started;
	pthread_t thread;

	pthread_barrier_init(&started, NULL, 2);
	assert_int_equal(pthread_create(&thread, NULL, sleep_for_good, &started), 0);
	pthread_barrier_wait(&started);
}

/* qemu-user takes the address as a hint, and has mappings that it does not show. */
/* NOLINTNEXTLINE(misc-no-recursion): it halves the size */
static void fill(uintptr_t start, size_t size)
{
	void *got = mmap((void *)start, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	size_t half = size / 2 & -getpagesize();

	if (got == (void *)start)
		return;
	munmap(got, size);
	if (half) {
		fill(start, half);
		fill(start + half, size - half);
	}
}

void fill_gaps(uintptr_t low, uintptr_t high)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	uintptr_t start, end;

	while (low < high) {
		if (fscanf(maps, "%lx-%lx%*[^\n]", &start, &end) != 2 || start > high)
			start = end = high;
		if (start > low)
			fill(low, start - low);
		low = end > low ? end : low;
	}
	fclose(maps);
}

long status_kb(const char *name)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];
	long value = -1;

	while (fgets(line, sizeof line, status))
		if (strncmp(line, name, strlen(name)) == 0)
			value = strtol(line + strlen(name) + 1, NULL, 10);
	fclose(status);
	assert_true(value >= 0);
	return value;
}
