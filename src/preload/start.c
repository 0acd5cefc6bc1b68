/* The shim's start in a process that preloads it: under `probe`, or on its own with PROBE. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "preload/standalone.h"

/* AddressSanitizer ends a program in which it is not the first library, unless told that this is meant. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
PROBE_API const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* The variable is TOKEN:PATH or TOKEN:SEGMENT. Once `probe` is gone it leads nowhere. */
static int find_session(const char *variable, struct session *session)
{
	char *place;
	uint64_t token = strtoull(variable, &place, 16);
	int fd, error;

	if (*place++ != ':')
		return -EINVAL;
	if (*place != '/')
		return session_join_segment(session, (int)strtol(place, NULL, 10), token);
	fd = open(place, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return -errno;
	error = session_join(session, fd, token, NULL);
	close(fd);
	return error;
}

static void join(void)
{
	struct collector *collector = &collectors[0];
	struct complaint complaint;
	bool first, started;

	first = LOAD(collector->session.shared->state) == SESSION_OFFERED;
	started = collector_read_options(collector, &complaint) && collector_start(collector, first, &complaint);
	if (!first)
		return;
	collector_announce(collector, started ? SESSION_ATTACHED : SESSION_FAILED, &complaint);
	if (!started || collector->options.mode == LIST)
		_exit(started ? 0 : FAILURE);
}

/* When `probe -p` loads us, the process's environment is not meant for us. */
static bool is_preloaded(void)
{
	const char *list = getenv("LD_PRELOAD");
	Dl_info self;

	return (list && dladdr(collectors, &self) && strstr(list, file_name(self.dli_fname))) ||
	       access("/etc/ld.so.preload", F_OK) == 0;
}

/* secure_getenv() finds nothing in a privileged program. */
__attribute__((constructor)) static void start(void)
{
	const char *session, *words;
	struct complaint complaint;
	int saved_errno;

	probe_mute();
	saved_errno = errno;
	session = secure_getenv(SESSION_VARIABLE);
	words = secure_getenv("PROBE");
	if (session && is_preloaded() && find_session(session, &collectors[0].session) == 0) {
		join();
	} else if (words && words[strspn(words, " \t\n")] && is_preloaded() && !standalone_start(words, &complaint)) {
		dprintf(STDERR_FILENO, "probe: PROBE: %s\n", complaint.text);
		_exit(FAILURE);
	}
	errno = saved_errno;
	probe_unmute();
}
