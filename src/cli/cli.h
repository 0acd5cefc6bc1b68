/* The probe command's parts. Those that return int return its exit status. */
#pragma once

#include <limits.h>

#include "report/reporter.h"

/* Prints "probe: ..." to standard error, and returns FAILURE. */
int die(const char *format, ...) PRINTF_LIKE(1);

void print_help(void);

/* In output.c. Opens -o FILE, if there is one, and points `out` at that or at `otherwise`. */
bool open_output(const struct options *options, int otherwise, struct out *out);
void begin_output(void); /* as the first write would */
void drop_unused_output(void);

/* In shim.c. The shim's path, or NULL after saying why. */
const char *find_shim(void);

/* In frames.c. */
frame_namer name_frame_from_file;

int run_command(const struct options *options);
int run_on_process(const struct options *options);
int run_list(const struct options *options);
int run_report(const struct options *options);

/* In follow.c: what is common to the ways of running a session. */

struct run {
	struct session session;
	struct reporter reporter;
	struct out notes;
};

bool run_open_output(struct run *run, const struct options *options);

/* Maps the session if need be, offers it, and owns it until run_release() or our death. */
bool run_offer(struct run *run, struct geometry geometry, int fd);
void run_release(struct run *run);

/* Empties the rings and prints intervals until `ended` holds. A signal handler can hasten that with run_wake(). */
void run_follow(struct run *run, bool (*ended)(void *context), void *context);
void run_wake(void);

/* Prints why the shim failed, and returns FAILURE. */
int run_failure(const struct run *run);

/* Prints the report. Returns `status`, or FAILURE if nothing matched or the report could not be written. */
int run_finish(struct run *run, int status);

/* In program.c. Finds a command as a shell would, and checks that it can be probed. Returns 0 or an exit status. */
int check_command(const char *command);

/* Returns 0 or an errno. */
int search_path(const char *command, char path[PATH_MAX]);

/* Why the program in this ELF file cannot be probed, or NULL. */
const char *elf_refused(const char *path);
