#include "cli/common/check_program.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/libc_names.h"
#include "cli/common/check_go.h"
#include "query/complaint.h"

/* Only a descriptor of a static program that is not refused stays open. */
static const char *program_refused(const char *path, struct program_kind *kind)
{
	*kind = program_kind(AT_FDCWD, path, 0);
	if (kind->is_static && kind->has_set_id_bit)
		close(kind->fd);
	return kind->has_set_id_bit ? SET_ID_REFUSAL : kind->refusal;
}

static int runnable(const char *path)
{
	struct stat status;

	if (stat(path, &status))
		return errno == EACCES ? EACCES : ENOENT;
	return S_ISDIR(status.st_mode) ? EISDIR : access(path, X_OK) ? EACCES : 0;
}

int search_path(const char *command, char path[PATH_MAX])
{
	const char *list = getenv("PATH") ? getenv("PATH") : "/bin:/usr/bin";
	int error = ENOENT;

	for (const char *at = list; error; at += strcspn(at, ":") + 1) {
		int length = (int)strcspn(at, ":"), found;

		snprintf(path, PATH_MAX, "%.*s%s%s", length, at, length ? "/" : "", command);
		found = runnable(path);
		error = found == ENOENT || found == EISDIR || (found && access(path, F_OK)) ? error : found;
		if (!at[length])
			break;
	}
	return error;
}

static bool check_file(const char *command, const struct subcommand *subcommand, struct program_kind *kind, int *status)
{
	bool is_path = strchr(command, '/');
	char found[PATH_MAX];
	int error = is_path ? runnable(command) : search_path(command, found);
	const char *why;

	if (error) {
		*status = error == ENOENT ? NOT_FOUND : CANNOT_RUN;
		return complain("%s: %s", command, error == ENOENT && !is_path ? "command not found" : strerror(error));
	}
	why = go_program_refused(is_path ? command : found, subcommand)
		      ?: program_refused(is_path ? command : found, kind);
	return !why || complain("cannot probe %s: %s", command, why);
}

/* As glibc's loader does with a static program, if it is given its path and no option. */
static bool is_handed_to_exec(char *const *words)
{
	const char *name = file_name(words[0]);

	return starts_with(name, "ld") && !names_musl(name) && *words[1] != '-' && strchr(words[1], '/');
}

bool check_command(char ***words, const struct subcommand *subcommand, struct program_kind *kind, int *status)
{
	const char *why;

	if (!check_file(**words, subcommand, kind, status))
		return false;
	why = kind->is_loader ? loaded_program_refused(*words) : NULL;
	if (why && is_handed_to_exec(*words))
		return check_file(*++*words, subcommand, kind, status);
	return !why || complain("cannot probe %s: %s", **words, why);
}
