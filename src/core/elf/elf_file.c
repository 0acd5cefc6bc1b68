#include "core/elf/elf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "arch/arch.h"
#include "base/file.h"
#include "base/util.h"

static struct bytes slice(struct bytes whole, uint64_t offset, uint64_t size)
{
	if (offset > whole.size || size > whole.size - offset)
		return (struct bytes){0};
	return (struct bytes){whole.data + offset, size};
}

static struct bytes section_bytes(const struct elf_file *file, const Elf64_Shdr *section)
{
	if (!section || section->sh_type == SHT_NOBITS || section->sh_flags & SHF_COMPRESSED)
		return (struct bytes){0};
	return slice(file->image, section->sh_offset, section->sh_size);
}

struct sections {
	const Elf64_Shdr *headers;
	size_t count;
};

/* In a file with very many sections, the first header holds the numbers that the ELF header has no room for. */
static struct sections find_sections(struct bytes image, size_t *names)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)image.data;
	const Elf64_Shdr *first = (const Elf64_Shdr *)slice(image, header->e_shoff, sizeof *first).data;
	uint64_t count;

	if (!header->e_shoff || header->e_shoff % _Alignof(Elf64_Shdr) || !first)
		return (struct sections){0};
	count = header->e_shnum ? header->e_shnum : first->sh_size;
	*names = header->e_shstrndx == SHN_XINDEX ? first->sh_link : header->e_shstrndx;
	if (count > (image.size - header->e_shoff) / sizeof *first)
		return (struct sections){0};
	return (struct sections){first, count};
}

/* Empty unless it ends with a NUL. */
static struct bytes string_table(const struct elf_file *file, struct sections sections, size_t index)
{
	struct bytes strings = section_bytes(file, index < sections.count ? &sections.headers[index] : NULL);

	return strings.size && !strings.data[strings.size - 1] ? strings : (struct bytes){0};
}

static void take_symtab(struct elf_file *file, struct sections sections, const Elf64_Shdr *section)
{
	struct bytes symbols = section_bytes(file, section);
	struct bytes strings = string_table(file, sections, section->sh_link);

	if (strings.size && section->sh_offset % _Alignof(Elf64_Sym) == 0)
		file->symtab = (struct symbol_table){(const Elf64_Sym *)symbols.data, symbols.size / sizeof(Elf64_Sym),
						     (const char *)strings.data, strings.size};
}

static bool holds_text(struct bytes bytes, const char *text)
{
	return bytes.size && memmem(bytes.data, bytes.size, text, strlen(text));
}

static void take_section(struct elf_file *file, const char *name, const Elf64_Shdr *section)
{
	struct bytes bytes = section_bytes(file, section);

	if (strcmp(name, ".note.gnu.build-id") == 0) {
		elf_next_note(&bytes, "GNU", NT_GNU_BUILD_ID, &file->build_id);
	} else if (strcmp(name, ".gnu_debuglink") == 0) {
		file->debuglink = bytes;
	} else if (strcmp(name, ".gnu_debugdata") == 0) {
		file->debugdata = bytes;
	} else if (strcmp(name, ".note.stapsdt") == 0) {
		file->markers = bytes;
	} else if (strcmp(name, "__rseq_cs") == 0 || strcmp(name, "__rseq_table") == 0) {
		file->rseq_table = bytes;
		file->rseq_address = section->sh_addr;
	} else if (strcmp(name, ".eh_frame") == 0) {
		file->eh_frame = section->sh_addr;
		file->eh_frame_size = bytes.size;
	} else if (starts_with(name, ".gcc_except_table")) {
		file->has_landing_pads = true;
	} else if (strcmp(name, ".debug_line") == 0) {
		file->has_lines = true;
	} else if (strcmp(name, ".comment") == 0) {
		file->names_llvm = holds_text(bytes, "clang version") || holds_text(bytes, "rustc version");
	} else if (strcmp(name, ".stapsdt.base") == 0) {
		file->marker_base = section->sh_addr;
	} else if (strstr(name, ".gopclntab") || strcmp(name, ".go.buildinfo") == 0 ||
		   strcmp(name, ".note.go.buildid") == 0) {
		file->is_go = true;
	} else if (section->sh_flags & SHF_EXECINSTR && (starts_with(name, ".plt") || strcmp(name, ".iplt") == 0)) {
		size_t free = 0;

		while (free < COUNT_OF(file->plts) - 1 && file->plts[free].size)
			free++;
		file->plts[free].start = section->sh_addr;
		file->plts[free].size = section->sh_size;
	}
}

static void take_code(struct elf_file *file, const Elf64_Shdr *section)
{
	file->code_low = file->code_high ? MIN(file->code_low, section->sh_addr) : section->sh_addr;
	file->code_high = MAX(file->code_high, section->sh_addr + section->sh_size);
}

static bool is_our_kind(struct bytes image)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)image.data;

	return image.size >= sizeof *header && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
	       header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_machine == ARCH_ELF_MACHINE &&
	       header->e_ident[EI_DATA] == ELFDATA2LSB;
}

int elf_file_parse(struct bytes image, struct elf_file *file)
{
	struct sections sections;
	size_t names_index = 0;
	struct bytes names;

	*file = (struct elf_file){.image = image};
	if (!is_our_kind(image))
		return -ENOEXEC;
	sections = find_sections(image, &names_index);
	names = string_table(file, sections, names_index);
	for (size_t i = 1; i < sections.count; i++) {
		const Elf64_Shdr *section = &sections.headers[i];

		if (section->sh_name >= names.size)
			continue;
		file->has_sections = true;
		if (section->sh_flags & SHF_EXECINSTR)
			take_code(file, section);
		if (section->sh_type == SHT_SYMTAB)
			take_symtab(file, sections, section);
		else
			take_section(file, (const char *)names.data + section->sh_name, section);
	}
	return 0;
}

int elf_file_map(int fd, struct elf_file *file)
{
	struct stat status = {0};
	void *data;
	int error;

	*file = (struct elf_file){0};
	if (file_status(fd, &status) || !S_ISREG(status.st_mode) || !status.st_size)
		return -ENOEXEC;
	data = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	error = data == MAP_FAILED ? -ENOMEM : elf_file_parse((struct bytes){data, status.st_size}, file);
	file->inode = status.st_ino;
	if (error)
		elf_file_close(file);
	return error;
}

static int open_plainly(const char *path)
{
	return file_open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
}

int (*elf_file_opener)(const char *path) = open_plainly;

int elf_file_open(const char *path, struct elf_file *file)
{
	int fd = elf_file_opener(path), error;

	*file = (struct elf_file){0};
	if (fd < 0)
		return -errno;
	error = elf_file_map(fd, file);
	close(fd);
	return error;
}

void elf_file_let_go(const struct elf_file *file, size_t offset, size_t size)
{
	/* libelf may have written to the header. */
	if (file->inode && offset)
		madvise((void *)(file->image.data + offset), size, MADV_DONTNEED);
}

void elf_file_close(struct elf_file *file)
{
	if (file->image.data)
		munmap((void *)file->image.data, file->image.size);
	*file = (struct elf_file){0};
}

const Elf64_Phdr *elf_file_segments(const struct elf_file *file, size_t *count)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)file->image.data;
	const Elf64_Phdr *segments;

	if (header->e_phoff % _Alignof(Elf64_Phdr))
		return NULL;
	*count = header->e_phnum;
	segments = (const Elf64_Phdr *)slice(file->image, header->e_phoff, *count * sizeof *segments).data;
	for (size_t i = 0; segments && i < *count; i++)
		if (segments[i].p_type == PT_LOAD && segments[i].p_filesz &&
		    !slice(file->image, segments[i].p_offset, segments[i].p_filesz).data)
			return NULL;
	return segments;
}

bool elf_next_note(struct bytes *notes, const char *owner, uint32_t type, struct bytes *content)
{
	Elf64_Nhdr header;

	while (notes->size >= sizeof header) {
		struct bytes name;
		size_t used;

		memcpy(&header, notes->data, sizeof header);
		name = slice(*notes, sizeof header, header.n_namesz);
		used = sizeof header + align_up(header.n_namesz, 4);
		*content = slice(*notes, used, header.n_descsz);
		if (!name.data || !content->data)
			break;
		used = MIN(used + align_up(header.n_descsz, 4), notes->size);
		*notes = slice(*notes, used, notes->size - used);
		if (header.n_type == type && name.size == strlen(owner) + 1 && memcmp(name.data, owner, name.size) == 0)
			return true;
	}
	*content = (struct bytes){0};
	return false;
}
