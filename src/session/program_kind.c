#include "session/program_kind.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "arch/arch.h"
#include "base/libc_names.h"
#include "base/syscalls.h"
#include "base/util.h"

#define INTERPRETERS_MAX 4
#define SEGMENTS_AT_ONCE 8
#define HEAD_BYTES 256 /* as much of a script as the kernel reads */

#define RUNS_WITHOUT(why) ((struct program_kind){.runs = true, .refusal = (why)})

static bool read_at(int fd, void *to, size_t size, uint64_t offset)
{
	return system_call(SYS_pread64, fd, (long)to, (long)size, (long)offset, 0, 0) == (long)size;
}

/* A descriptor that is given to exec() need not be open for reading, so it is opened anew. */
static int open_program(int directory, const char *path)
{
	char by_number[32];

	if (!*path) {
		snprintf(by_number, sizeof by_number, "/proc/self/fd/%d", directory);
		path = by_number;
	}
	return (int)system_call(SYS_openat, directory, (long)path, O_RDONLY | O_CLOEXEC | O_NONBLOCK, 0, 0, 0);
}

static bool may_execute(int directory, const char *path, int flags, struct stat *status)
{
	if (system_call(SYS_newfstatat, directory, (long)path, (long)status, flags, 0, 0) || !S_ISREG(status->st_mode))
		return false;
	return status->st_mode & (S_IXUSR | S_IXGRP | S_IXOTH);
}

/* The loader has no interpreter, but runs other programs. */
static bool is_loader(const char *path)
{
	const char *name = file_name(path);

	return starts_with(name, "ld-linux") || starts_with(name, "ld64.so") || strcmp(name, "ld.so") == 0 ||
	       starts_with(name, "ld-2.") || names_musl(name);
}

static const char *interpreter_refused(int fd, const Elf64_Phdr *segment, struct program_kind *kind)
{
	char name[HEAD_BYTES] = "";

	if (!read_at(fd, name, MIN(segment->p_filesz, sizeof name - 1), segment->p_offset))
		return "its ELF file is truncated";
	kind->is_static = false;
	kind->is_musl = names_musl(file_name(name));
	return is_loader(name) ? NULL : "its loader is neither glibc's nor musl's";
}

static const char *elf_refused(int fd, const Elf64_Ehdr *header, const char *path, uint64_t file_size,
			       struct program_kind *kind)
{
	const char *why = NULL;
	Elf64_Phdr segments[SEGMENTS_AT_ONCE] = {0};

	if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != ARCH_ELF_MACHINE)
		return "it is built for another ISA or word size than " ARCH_NAME;
	kind->is_loader = is_loader(path);
	kind->is_static = !kind->is_loader;
	kind->is_musl = names_musl(file_name(path));
	for (size_t i = 0; i < header->e_phnum; i++) {
		const Elf64_Phdr *segment = &segments[i % COUNT_OF(segments)];
		size_t size = MIN(header->e_phnum - i, COUNT_OF(segments)) * sizeof *segment;

		if ((segment == segments && !read_at(fd, segments, size, header->e_phoff + i * sizeof *segment)) ||
		    (segment->p_type == PT_LOAD && segment->p_filesz &&
		     segment->p_offset + segment->p_filesz > file_size))
			return "its ELF file is truncated";
		if (segment->p_type == PT_INTERP)
			why = interpreter_refused(fd, segment, kind);
	}
	return why;
}

static long id_of(long call)
{
	return system_call(call, 0, 0, 0, 0, 0, 0);
}

/* The loader takes no preloads in a program that starts with other effective ids than real ones. */
static struct program_kind check_privileges(int fd, const struct stat *status)
{
	bool sets_user = status->st_mode & S_ISUID;
	bool sets_group = (status->st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP);
	struct program_kind kind = {.runs = true, .has_set_id_bit = sets_user || sets_group};
	long user = id_of(SYS_getuid);

	if ((sets_user ? status->st_uid : id_of(SYS_geteuid)) != user ||
	    (sets_group ? status->st_gid : id_of(SYS_getegid)) != id_of(SYS_getgid))
		kind.refusal = SET_ID_REFUSAL;
	else if (user && system_call(SYS_fgetxattr, fd, (long)"security.capability", 0, 0, 0, 0) > 0)
		kind.refusal = "it has file capabilities, and the loader keeps the agent out of such programs";
	return kind;
}

/* Leaves a script's interpreter in `head`, and returns false. */
static bool judge(int fd, const char *path, const struct stat *status, char head[HEAD_BYTES], struct program_kind *kind)
{
	union {
		Elf64_Ehdr header;
		char text[HEAD_BYTES];
	} start = {0};

	system_call(SYS_pread64, fd, (long)&start, sizeof start - 1, 0, 0, 0);
	if (starts_with(start.text, "#!")) {
		char *name = start.text + 2 + strspn(start.text + 2, " \t");

		name[strcspn(name, " \t\n")] = 0;
		memcpy(head, name, strlen(name) + 1);
		return false;
	}
	/* binfmt_misc may know an interpreter for it. */
	if (!starts_with(start.text, ELFMAG)) {
		*kind = (struct program_kind){.runs = true};
		return true;
	}
	*kind = check_privileges(fd, status);
	if (!kind->refusal)
		kind->refusal = elf_refused(fd, &start.header, path, status->st_size, kind);
	kind->is_static &= !kind->refusal;
	kind->fd = fd;
	return true;
}

struct program_kind program_kind(int directory, const char *path, int flags)
{
	char interpreter[HEAD_BYTES];
	struct program_kind kind = {0};

	for (int depth = 0; depth <= INTERPRETERS_MAX; depth++) {
		struct stat status = {0};
		bool known;
		int fd;

		if (!may_execute(directory, path, flags, &status))
			break;
		fd = open_program(directory, path);
		if (fd == -EMFILE)
			return RUNS_WITHOUT(DESCRIPTORS_REFUSAL);
		if (fd < 0)
			return RUNS_WITHOUT(status.st_mode & S_ISUID ? SET_ID_REFUSAL : "its file cannot be read");
		known = judge(fd, path, &status, interpreter, &kind);
		if (!kind.is_static)
			system_call(SYS_close, fd, 0, 0, 0, 0, 0);
		if (known)
			break;
		directory = AT_FDCWD;
		path = interpreter;
		flags = 0;
	}
	return kind;
}

static bool is_loader_option_with_value(const char *word)
{
	static const char *const options[] = {
		"--argv0",	  "--audit",  "--glibc-hwcaps-mask", "--glibc-hwcaps-prepend", "--inhibit-rpath",
		"--library-path", "--preload"};

	for (size_t i = 0; i < COUNT_OF(options); i++)
		if (strcmp(word, options[i]) == 0)
			return true;
	return false;
}

/* glibc's loader hands a static program to exec() before it starts any library, and musl's never starts them. */
const char *loaded_program_refused(char *const *arguments)
{
	char *const *word = arguments + !!*arguments;
	struct program_kind kind = {0};
	Elf64_Ehdr header = {0};
	int fd;

	while (*word && starts_with(*word, "--"))
		word += 1 + (word[1] && is_loader_option_with_value(*word));
	fd = *word && **word ? open_program(AT_FDCWD, *word) : -1;
	if (fd < 0)
		return NULL;
	if (read_at(fd, &header, sizeof header, 0) && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0)
		elf_refused(fd, &header, *word, UINT64_MAX, &kind);
	system_call(SYS_close, fd, 0, 0, 0, 0, 0);
	return kind.is_static ? "it is given a static program, which can be probed only if it is run without a loader"
			      : NULL;
}
