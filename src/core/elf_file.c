#include "core/elf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libelf.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "arch/arch.h"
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

static void take_symtab(struct elf_file *file, Elf *elf, const Elf64_Shdr *section)
{
	struct bytes symbols = section_bytes(file, section);
	struct bytes strings = section_bytes(file, elf64_getshdr(elf_getscn(elf, section->sh_link)));

	if (strings.size && !strings.data[strings.size - 1] && section->sh_offset % _Alignof(Elf64_Sym) == 0)
		file->symtab = (struct symbol_table){(const Elf64_Sym *)symbols.data, symbols.size / sizeof(Elf64_Sym),
						     (const char *)strings.data, strings.size};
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

static bool is_our_kind(struct bytes image)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)image.data;

	/* In the other byte order, e_machine does not match either. */
	return image.size >= sizeof *header && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
	       header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_machine == ARCH_ELF_MACHINE &&
	       header->e_ident[EI_DATA] == (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ELFDATA2LSB : ELFDATA2MSB);
}

int elf_file_parse(struct bytes image, struct elf_file *file)
{
	size_t names;
	Elf *elf;

	*file = (struct elf_file){.image = image};
	if (!is_our_kind(image))
		return -ENOEXEC;
	elf_version(EV_CURRENT);
	errno = 0;
	elf = elf_memory((char *)image.data, image.size);
	if (!elf)
		return errno == ENOMEM ? -ENOMEM : 0;
	for (Elf_Scn *scn = NULL; elf_getshdrstrndx(elf, &names) == 0 && (scn = elf_nextscn(elf, scn));) {
		const Elf64_Shdr *section = elf64_getshdr(scn);
		const char *name = section ? elf_strptr(elf, names, section->sh_name) : NULL;

		if (!name)
			continue;
		file->has_sections = true;
		if (section->sh_type == SHT_SYMTAB)
			take_symtab(file, elf, section);
		else
			take_section(file, name, section);
	}
	elf_end(elf);
	return 0;
}

int elf_file_open(const char *path, struct elf_file *file)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY), error = -ENOEXEC;
	struct stat status;

	*file = (struct elf_file){0};
	if (fd < 0)
		return -errno;
	if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size) {
		void *data = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

		error = data == MAP_FAILED ? -ENOMEM : elf_file_parse((struct bytes){data, status.st_size}, file);
		file->inode = status.st_ino;
	}
	close(fd);
	if (error)
		elf_file_close(file);
	return error;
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
