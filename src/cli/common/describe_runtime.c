#include "cli/common/describe_runtime.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch/system_calls.h"
#include "base/util.h"
#include "core/elf/elf_file.h"

#define RUN_UP 64 /* bytes before a system call that load its number */
#define RUN_UP_TRIES 16

struct program_file {
	struct elf_file file;
	const Elf64_Phdr *segments;
	size_t count;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name */
#define EACH_SEGMENT(program, type, it)                                                                         \
	for (const Elf64_Phdr *it = (program)->segments; (it) < (program)->segments + (program)->count; (it)++) \
		if ((it)->p_type == (type))
/* NOLINTEND(bugprone-macro-parentheses) */

static bool has_segment(const struct program_file *program, uint32_t type)
{
	EACH_SEGMENT(program, type, segment)
	return true;
	return false;
}

static struct bytes bytes_of(const struct program_file *program, const Elf64_Phdr *segment)
{
	struct bytes image = program->file.image;

	if (segment->p_offset > image.size || segment->p_filesz > image.size - segment->p_offset)
		return (struct bytes){image.data, 0};
	return (struct bytes){image.data + segment->p_offset, segment->p_filesz};
}

static struct code_view text_of(const struct program_file *program, const Elf64_Phdr *segment)
{
	struct bytes bytes = bytes_of(program, segment);

	return (struct code_view){bytes.data, segment->p_flags & PF_X ? bytes.size : 0, segment->p_vaddr};
}

static bool holds_string(const struct program_file *program, const char *text)
{
	EACH_SEGMENT(program, PT_LOAD, segment)
	if (memmem(bytes_of(program, segment).data, bytes_of(program, segment).size, text, strlen(text)))
		return true;
	return false;
}

static uint64_t symbol_address(const struct program_file *program, const char *name)
{
	const struct symbol_table *table = &program->file.symtab;

	for (size_t i = 0; i < table->count; i++)
		if (table->symbols[i].st_shndx != SHN_UNDEF &&
		    strcmp(symbol_name(table, &table->symbols[i]), name) == 0)
			return table->symbols[i].st_value;
	return 0;
}

static bool has_glibc_note(const struct program_file *program)
{
	EACH_SEGMENT(program, PT_NOTE, segment)
	{
		struct bytes notes = bytes_of(program, segment), content;

		if (elf_next_note(&notes, "GNU", NT_GNU_ABI_TAG, &content))
			return true;
	}
	return false;
}

static int32_t find_errno(const struct program_file *program, int32_t (*find)(struct code_view))
{
	int32_t offset = 0;

	EACH_SEGMENT(program, PT_LOAD, segment)
	offset = offset ? offset : find(text_of(program, segment));
	return offset;
}

static bool makes_call(const struct program_file *program, long number)
{
	EACH_SEGMENT(program, PT_LOAD, segment)
	{
		struct code_view text = text_of(program, segment);

		for (size_t at = 0; (at = arch_find_system_call(text, at)) < text.size; at++) {
			for (size_t back = MIN(at, RUN_UP), tries = 0; back && tries < RUN_UP_TRIES;
			     back -= MIN(back, 4), tries++)
				if (arch_system_call_number((struct code_view){text.bytes + at - back,
									       back + arch_system_call_size,
									       text.address + at - back},
							    back) == number)
					return true;
		}
	}
	return false;
}

static bool sets_thread_pointer(const struct program_file *program)
{
#ifdef SYS_arch_prctl
	if (makes_call(program, SYS_arch_prctl))
		return true;
#endif
	EACH_SEGMENT(program, PT_LOAD, segment)
	if (arch_keeps_thread_pointer(text_of(program, segment)))
		return true;
	return has_segment(program, PT_TLS);
}

/*
 * musl's start opens /dev/null in place of a closed stream, and names the first thread's id. Another libc may do both,
 * and the agent writes where musl keeps a thread. So a program must also show musl's own way to errno, its text for the
 * error 0, or the name of a part of its start.
 */
static bool has_musl(const struct program_file *program)
{
	if (!holds_string(program, "/dev/null"))
		return false;
	if (find_errno(program, arch_find_musl_errno))
		return true;
	return makes_call(program, SYS_set_tid_address) &&
	       (holds_string(program, "No error information") || symbol_address(program, "__init_tls"));
}

/* Go's own linker writes no .eh_frame, and links in no C. */
static const char *find_libc(const struct program_file *program, struct runtime *described)
{
	bool has_tls = has_segment(program, PT_TLS), may_have_c = !program->file.is_go || program->file.eh_frame_size;

	if (may_have_c && has_tls && (has_glibc_note(program) || holds_string(program, "glibc.malloc."))) {
		described->libc = LIBC_GLIBC;
		described->errno_offset = find_errno(program, arch_find_glibc_errno);
	} else if (may_have_c && has_musl(program)) {
		described->libc = LIBC_MUSL;
		described->errno_offset = find_errno(program, arch_find_musl_errno);
	} else if (program->file.is_go || !sets_thread_pointer(program)) {
		described->libc = program->file.is_go ? LIBC_GO : LIBC_NONE;
	} else {
		return "it is static, and keeps thread-local data in a way that is neither glibc's nor musl's, as far "
		       "as can be told";
	}
	return musl_refused(described);
}

/* The agent finds the program by its headers in memory, and takes its bootstrap away by dropping a page. */
static const char *layout_refused(const struct program_file *program)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)program->file.image.data;
	bool maps_headers = false, starts_in_text = false;

	EACH_SEGMENT(program, PT_LOAD, segment)
	{
		maps_headers |= header->e_phoff - segment->p_offset < segment->p_filesz;
		starts_in_text |= header->e_entry - segment->p_vaddr < segment->p_filesz &&
				  (segment->p_flags & (PF_X | PF_W)) == PF_X;
	}
	if (!starts_in_text)
		return "it is static, and starts in writable code";
	return maps_headers ? NULL : "it is static, and does not map its program headers";
}

/* A loader has no loader either, and is what the kernel takes for the program when it is run as a command. */
static bool is_loader(const struct program_file *program)
{
	static const char *const exports[] = {"\0_rtld_global", "\0__dls3"};
	const Elf64_Phdr *first = program->segments;

	while (first < program->segments + program->count && first->p_type != PT_LOAD)
		first++;
	if (!has_segment(program, PT_DYNAMIC) || first == program->segments + program->count)
		return false;
	for (size_t i = 0; i < COUNT_OF(exports); i++)
		if (memmem(bytes_of(program, first).data, bytes_of(program, first).size, exports[i],
			   strlen(exports[i] + 1) + 2))
			return true;
	return false;
}

static const char *describe(const struct program_file *program, struct runtime *described)
{
	const char *why = layout_refused(program) ?: find_libc(program, described);
	bool has_libc = described->libc == LIBC_GLIBC || described->libc == LIBC_MUSL;

	described->is_static = true;
	described->entry = ((const Elf64_Ehdr *)program->file.image.data)->e_entry;
	described->is_stripped = has_libc && !symbol_address(program, "__libc_start_main");
	described->hides_unwinder =
		described->is_stripped && (program->file.has_landing_pads || !program->file.has_sections);
	/* Only with call_dl_init() does dlopen() run constructors through _dl_catch_exception(). */
	if (described->libc == LIBC_GLIBC && symbol_address(program, "call_dl_init"))
		described->debug = symbol_address(program, "_r_debug") ?: symbol_address(program, "_r_debug_extended");
	return why;
}

const char *describe_runtime(int fd, struct runtime *described)
{
	struct program_file program;
	const char *why = NULL;

	memset(described, 0, sizeof *described);
	if (elf_file_map(fd, &program.file))
		return "it is built for another ISA or word size than " ARCH_NAME;
	program.segments = elf_file_segments(&program.file, &program.count);
	if (!program.segments)
		why = "its ELF file is truncated";
	else if (!has_segment(&program, PT_INTERP) && !is_loader(&program))
		why = describe(&program, described);
	elf_file_close(&program.file);
	return why;
}

const char *describe_process(pid_t tid, struct runtime *described)
{
	const char *why = NULL;
	char path[64];
	int fd;

	memset(described, 0, sizeof *described);
	snprintf(path, sizeof path, "/proc/%d/exe", tid);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd >= 0) {
		why = describe_runtime(fd, described);
		close(fd);
	}
	return why;
}
