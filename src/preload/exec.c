#include "preload/exec.h"

#include <elf.h>
#include <fcntl.h>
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

/* The kernel reads the path first, since it may be a bad pointer. A search along PATH tries many that are not there. */
enum exec_outlook exec_foresee(const char *path, char *const environment[], const char *words)
{
	enum exec_outlook outlook;
	struct stat status;
	int fd;

	if (!path || stat(path, &status) || !S_ISREG(status.st_mode) || access(path, X_OK))
		return EXEC_FAILS;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	outlook = outlook_of_file(fd);
	if (fd >= 0)
		close(fd);
	if (outlook == EXEC_LOADS_SHIM &&
	    (status.st_mode & (S_ISUID | S_ISGID) || !strstr(variable_in(environment, "LD_PRELOAD="), SHIM_NAME) ||
	     strcmp(variable_in(environment, "PROBE="), words) != 0))
		return EXEC_LEAVES_SHIM;
	return outlook;
}
