/* The harness itself: a test that loses memory must fail. */
#include <sys/wait.h>

#include "support.h"

static char output[16384];

/* Returns its exit status, and leaves what it printed in `output`. */
static int run_leaky(const char *test)
{
	const char *program = fixture("leaky");
	FILE *log = tmpfile();
	pid_t child = fork();
	int status;

	if (!child) {
		dup2(fileno(log), STDOUT_FILENO);
		dup2(fileno(log), STDERR_FILENO);
		unsetenv("CMOCKA_TEST_ABORT");
		execl(program, program, test, NULL);
		_exit(127);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	rewind(log);
	output[fread(output, 1, sizeof output - 1, log)] = 0;
	fclose(log);
	assert_true(WIFEXITED(status));
	return WEXITSTATUS(status);
}

TEST(a_leak_fails_its_test)
{
#ifndef SANITIZED
	skip_test("the build has no LeakSanitizer");
#endif
	assert_int_equal(run_leaky("frees"), 0);
	assert_null(strstr(output, "LeakSanitizer"));
	assert_int_equal(run_leaky("leaks"), 1);
	assert_non_null(strstr(output, "LeakSanitizer: detected memory leaks"));
}
