#include "preload/exec.h"

#include <fcntl.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/session.h"

static const char *variable_in(char *const environment[], const char *prefix)
{
	for (; environment && *environment; environment++)
		if (starts_with(*environment, prefix))
			return *environment + strlen(prefix);
	return "";
}

/* A script's interpreter is taken to be an ordinary program. */
static enum exec_outlook outlook_of_file(int fd)
{
	Elf64_Ehdr header = {0};
	Elf64_Phdr segment;

	if (pread(fd, &header, sizeof header, 0) < 0)
		return EXEC_LEAVES_SHIM;
	if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return memcmp(header.e_ident, "#!", 2) == 0 ? EXEC_LOADS_SHIM : EXEC_FAILS;
	for (size_t i = 0; header.e_ident[EI_CLASS] == ELFCLASS64 && i < header.e_phnum; i++)
		if (pread(fd, &segment, sizeof segment, (off_t)(header.e_phoff + i * sizeof segment)) ==
			    sizeof segment &&
		    segment.p_type == PT_INTERP)
			return EXEC_LOADS_SHIM;
	return EXEC_LEAVES_SHIM;
}

/* A descriptor that is given to exec() need not be open for reading. */
static int open_program(const struct exec_call *call)
{
	char path[32];

	if (*call->path)
		return openat(call->directory, call->path, O_RDONLY | O_CLOEXEC);
	snprintf(path, sizeof path, "/proc/self/fd/%d", call->directory);
	return open(path, O_RDONLY | O_CLOEXEC);
}

/* The kernel reads the path first, since it may be a bad pointer. A search along PATH tries many that are not there. */
enum exec_outlook exec_foresee(const struct exec_call *call, const char *words)
{
	char *const *environment = call->environment;
	enum exec_outlook outlook;
	struct stat status;
	int fd;

	if (!call->path || fstatat(call->directory, call->path, &status, call->flags) || !S_ISREG(status.st_mode) ||
	    (*call->path ? faccessat(call->directory, call->path, X_OK, 0)
			 : !(status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH))))
		return EXEC_FAILS;
	fd = open_program(call);
	outlook = outlook_of_file(fd);
	if (fd >= 0)
		close(fd);
	if (outlook == EXEC_LOADS_SHIM &&
	    (status.st_mode & (S_ISUID | S_ISGID) || !strstr(variable_in(environment, "LD_PRELOAD="), SHIM_NAME) ||
	     strcmp(variable_in(environment, "PROBE="), words) != 0))
		return EXEC_LEAVES_SHIM;
	return outlook;
}

static int has_dynamic_string(struct dl_phdr_info *module, size_t size, void *name)
{
	const Elf64_Dyn *entry = NULL;
	uintptr_t strings = 0;
	size_t length = 0;

	(void)size;
	for (const Elf64_Phdr *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum;
	     segment++) {
		if (segment->p_type != PT_DYNAMIC)
			continue;
		entry = (const Elf64_Dyn *)(module->dlpi_addr + segment->p_vaddr);
		/* The loader relocates the entries only where it can write. */
		strings = segment->p_flags & PF_W ? 0 : module->dlpi_addr;
	}
	for (; entry && entry->d_tag != DT_NULL; entry++) {
		strings += entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : 0;
		length = entry->d_tag == DT_STRSZ ? entry->d_un.d_val : length;
	}
	return strings && !strstr(module->dlpi_name, LIBC_SO) &&
	       memmem((const void *)strings, length, name, strlen(name) + 1);
}

bool is_imported(const char *name)
{
	return dl_iterate_phdr(has_dynamic_string, (void *)name);
}
