#include "cli/common/check_go.h"

#include "core/go/locate.h"

const char *go_file_refused(const struct elf_file *file, const struct subcommand *subcommand)
{
	struct go_table table;
	const char *why = go_table_locate(file, 0, &table);

	return table.count ? subcommand->refuses_go_program : why;
}

const char *go_program_refused(const char *path, const struct subcommand *subcommand)
{
	struct elf_file file;
	const char *why = elf_file_open(path, &file) ? NULL : go_file_refused(&file, subcommand);

	elf_file_close(&file);
	return why;
}
