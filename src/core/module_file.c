/* Pairs a loaded module with its file, if the file on disk is still the one that was loaded. */
#include "core/debug_file.h"
#include "core/error.h"
#include "core/module.h"

static bool is_loaded_file(const struct module *module, const struct elf_file *file, const Elf64_Phdr *headers,
			   size_t count)
{
	if (count != module->header_count || memcmp(headers, module->headers, count * sizeof *headers) != 0)
		return false;
	if (file->inode == module->inode)
		return true;
	/* A copy will do, and stacked file systems show other inode numbers in /proc. */
	for (const Elf64_Phdr *header = headers; header < headers + count; header++) {
		uintptr_t address = module->bias + header->p_vaddr;
		bool telling = file->build_id.size ? header->p_type == PT_NOTE
						   : header->p_type == PT_LOAD && !(header->p_flags & PF_W);

		if (telling && module_segment(module, address, PF_R) &&
		    header->p_offset + header->p_filesz <= file->image.size &&
		    memcmp((void *)address, file->image.data + header->p_offset, header->p_filesz) != 0)
			return false;
	}
	return true;
}

static int try_file(struct module *module, const char *path)
{
	int error = elf_file_open(path, &module->file);
	const Elf64_Phdr *headers;
	size_t count;

	if (error) {
		module->file_fault = error == -ENOENT	 ? "its file was deleted"
				     : error == -ENOEXEC ? "its file was truncated or replaced"
							 : "its file cannot be read";
		return is_passing_fault(error) ? fail(ENOMEM, "cannot read %s: %s", path, strerror(-error)) : 0;
	}
	headers = elf_file_segments(&module->file, &count);
	if (!headers || !is_loaded_file(module, &module->file, headers, count)) {
		module->file_fault =
			headers ? "its file was replaced since it was loaded" : "its file was truncated or replaced";
		elf_file_close(&module->file);
	} else {
		module->file_fault =
			module->file.has_sections ? NULL : "its file is truncated or has no section headers";
	}
	return 0;
}

/* The copy is laid out like the file. */
static int copy_text(struct module *module)
{
	for (const Elf64_Phdr *header = module->headers; header < module->headers + module->header_count; header++) {
		size_t end = header->p_offset + header->p_filesz;

		if (header->p_type != PT_LOAD || (header->p_flags & (PF_R | PF_X)) != (PF_R | PF_X))
			continue;
		if (end > module->text_copy.size && !vec_grow(&module->text_copy, end - module->text_copy.size))
			return out_of_memory();
		memcpy((char *)module->text_copy.data + header->p_offset, (void *)(module->bias + header->p_vaddr),
		       header->p_filesz);
	}
	return 0;
}

int module_open(struct module *module)
{
	int error = 0;

	if (module->opened)
		return 0;
	if (module->is_main)
		error = try_file(module, "/proc/self/exe");
	if (!error && !module->file.image.data && !module->is_vdso)
		error = try_file(module, module->path);
	if (!error && !module->file.image.data)
		error = copy_text(module);
	if (!error && module->file.image.data && !module->file.symtab.count) {
		error = debug_file_open(module->path, &module->file, &module->debug);
		if (error)
			error = fail(ENOMEM, "cannot read the debug file of %s: %s", module->name, strerror(-error));
	}
	if (error) {
		elf_file_close(&module->file);
		return error;
	}
	module->tables[LOCAL] = module->file.symtab.count ? module->file.symtab : module->debug.symtab;
	module->opened = true;
	return 0;
}

struct code_view module_text(const struct module *module, uintptr_t address, size_t size)
{
	const Elf64_Phdr *segment = module_segment(module, address, PF_R | PF_X);
	const uint8_t *image = module->file.image.data ? module->file.image.data : module->text_copy.data;
	size_t offset;

	if (!segment || !image)
		return (struct code_view){.address = address};
	offset = address - module->bias - segment->p_vaddr;
	return (struct code_view){image + segment->p_offset + offset, MIN(size, segment->p_filesz - offset), address};
}
