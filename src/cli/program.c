/* Says beforehand why a program cannot be probed, since the loader would ignore the shim without a word. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "arch/arch.h"
#include "cli/cli.h"
#include "core/elf_file.h"

#define INTERPRETERS_MAX 4

const char *elf_refused(const char *path)
{
	const char *why = "it is statically linked, so no library can be loaded into it";
	const Elf64_Phdr *headers;
	struct elf_file file;
	size_t count;

	if (elf_file_open(path, &file))
		return "it is built for another ISA or word size than " ARCH_NAME;
	headers = elf_file_segments(&file, &count);
	for (size_t i = 0; headers && i < count; i++) {
		if (headers[i].p_type != PT_INTERP || headers[i].p_offset > file.image.size ||
		    headers[i].p_filesz > file.image.size - headers[i].p_offset)
			continue;
		why = memmem(file.image.data + headers[i].p_offset, headers[i].p_filesz, "musl", 4)
			      ? "it uses musl, and libprobe needs glibc"
			      : NULL;
	}
	/* The loader has no interpreter, but runs other programs. */
	if (starts_with(file_name(path), "ld-") || starts_with(file_name(path), "ld64.") ||
	    strcmp(file_name(path), "ld.so") == 0)
		why = NULL;
	if (file.is_go || !headers)
		why = headers ? "it is a Go program, whose runtime moves and walks its stacks"
			      : "its ELF file is truncated";
	elf_file_close(&file);
	return why;
}

/* Follows a script to its interpreter. */
static const char *program_refused(const char *path)
{
	char head[256], interpreter[sizeof head];

	for (int depth = 0; depth < INTERPRETERS_MAX; depth++) {
		int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		ssize_t got = fd < 0 ? 0 : read(fd, head, sizeof head - 1);
		struct stat status;

		if (fd >= 0)
			close(fd);
		head[MAX(got, 0)] = 0;
		if (starts_with(head, "#!") && sscanf(head + 2, "%255s", interpreter) == 1) {
			path = interpreter;
			continue;
		}
		if (stat(path, &status) == 0 &&
		    (status.st_mode & S_ISUID || (status.st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP)))
			return "it is set-user-ID or set-group-ID, and the loader keeps the shim out of such programs";
		if (geteuid() && getxattr(path, "security.capability", NULL, 0) > 0)
			return "it has file capabilities, and the loader keeps the shim out of such programs";
		return starts_with(head, ELFMAG) ? elf_refused(path) : NULL;
	}
	return NULL;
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

int check_command(const char *command)
{
	char found[PATH_MAX];
	int error = strchr(command, '/') ? runnable(command) : search_path(command, found);
	const char *why = error ? NULL : program_refused(strchr(command, '/') ? command : found);

	if (error) {
		die("%s: %s", command,
		    error == ENOENT && !strchr(command, '/') ? "command not found" : strerror(error));
		return error == ENOENT ? 127 : 126;
	}
	return why ? die("cannot probe %s: %s", command, why) : 0;
}
