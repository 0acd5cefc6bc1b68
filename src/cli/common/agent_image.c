#include "cli/common/agent_image.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "arch/ptrace_call.h"
#include "base/util.h"
#include "core/elf/eh_frame.h"
#include "query/complaint.h"
#include "session/control.h"

static bool read_segments(Elf *elf, struct agent_image *image)
{
	const Elf64_Phdr *headers = elf64_getphdr(elf);
	size_t count = 0, file_size, page = sysconf(_SC_PAGESIZE);
	const char *file = elf_rawfile(elf, &file_size);

	elf_getphdrnum(elf, &count);
	for (const Elf64_Phdr *header = headers; headers && header < headers + count; header++) {
		if (header->p_type == PT_GNU_EH_FRAME)
			image->unwind_header = header->p_vaddr;
		if (header->p_type != PT_LOAD)
			continue;
		if (header->p_offset + header->p_filesz > file_size || header->p_filesz > header->p_memsz)
			return false;
		image->size = MAX(image->size, align_up(header->p_vaddr + header->p_memsz, page));
		image->file_size = MAX(image->file_size, header->p_vaddr + header->p_filesz);
		if (header->p_flags & PF_X)
			image->text_size = image->size;
	}
	image->bytes = image->text_size ? calloc(1, image->size) : NULL;
	for (const Elf64_Phdr *header = headers; image->bytes && header < headers + count; header++)
		if (header->p_type == PT_LOAD)
			memcpy(image->bytes + header->p_vaddr, file + header->p_offset, header->p_filesz);
	return image->bytes;
}

/* The mark's description is two distances, each from where it is kept: to the area, and to the static entry. */
static void find_control_area(Elf_Data *notes, uintptr_t address, struct agent_image *image)
{
	size_t name, description;
	GElf_Nhdr note;
	int32_t distances[2];

	for (size_t at = 0; (at = gelf_getnote(notes, at, &note, &name, &description));) {
		if (note.n_namesz != sizeof AGENT_MARK || note.n_descsz != sizeof distances ||
		    memcmp((char *)notes->d_buf + name, AGENT_MARK, sizeof AGENT_MARK) != 0)
			continue;
		memcpy(distances, (char *)notes->d_buf + description, sizeof distances);
		image->control_area = address + description + distances[0];
		image->static_entry = address + description + sizeof *distances + distances[1];
	}
}

static bool read_sections(Elf *elf, struct agent_image *image)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const Elf64_Shdr *header = elf64_getshdr(section);
		Elf_Data *data = header && header->sh_flags & SHF_ALLOC ? elf_getdata(section, NULL) : NULL;

		if (data && header->sh_type == SHT_NOTE)
			find_control_area(data, header->sh_addr, image);
		if (data && header->sh_type == SHT_RELA && !vec_append(&image->relocations, data->d_buf, data->d_size))
			return false;
	}
	VEC_EACH(&image->relocations, const Elf64_Rela, relocation)
		if (ELF64_R_SYM(relocation->r_info) || relocation->r_offset + sizeof(uint64_t) > image->file_size)
			return false;
	return image->control_area && image->control_area + CONTROL_AREA_BYTES <= image->size;
}

static const struct agent_image *read_once(const char *path)
{
	static struct agent_image image;
	Elf *elf;
	int fd;

	if (image.entry)
		return &image;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0) {
		complain("cannot read %s: %s", path, strerror(errno));
		return NULL;
	}
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (elf && elf64_getehdr(elf) && read_segments(elf, &image) && read_sections(elf, &image))
		image.entry = elf64_getehdr(elf)->e_entry;
	else
		complain("%s is not this release's agent", path);
	elf_end(elf);
	close(fd);
	return image.entry ? &image : NULL;
}

const struct agent_image *agent_image(const char *path)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static bool is_read; /* a forked helper may find the lock taken for good */
	const struct agent_image *image;

	if (LOAD(is_read))
		return read_once(path);
	pthread_mutex_lock(&lock);
	image = read_once(path);
	STORE(is_read, image != NULL);
	pthread_mutex_unlock(&lock);
	return image;
}

bool agent_image_has_way_in(const struct agent_image *image, uintptr_t offset)
{
	uintptr_t code = (uintptr_t)image->bytes + offset, header = (uintptr_t)image->bytes + image->unwind_header;
	size_t count;

	if (offset < CALL_BYTES_MAX || offset > image->text_size || offset % arch_syscall_instruction.alignment)
		return false;
	count = eh_frame_count((struct bytes){image->bytes, image->file_size}, header);
	return !count || eh_frame_start(header, eh_frame_search(header, count, code)) == code ||
	       arch_ends_in_call(image->bytes + offset - CALL_BYTES_MAX) ||
	       arch_is_signal_return(image->bytes + offset);
}

uint8_t *agent_image_relocate(const struct agent_image *image, uintptr_t base)
{
	uint8_t *bytes = malloc(image->file_size);

	if (!bytes)
		return NULL;
	memcpy(bytes, image->bytes, image->file_size);
	VEC_EACH(&image->relocations, const Elf64_Rela, relocation)
		if (relocation->r_info)
			memcpy(bytes + relocation->r_offset, &(uint64_t){base + relocation->r_addend},
			       sizeof(uint64_t));
	return bytes;
}
