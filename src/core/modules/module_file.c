#include "core/modules/module_file.h"

#include <sys/mman.h>

#include "base/util.h"
#include "core/elf/debug_file.h"
#include "core/elf/eh_frame.h"
#include "core/elf/eh_frame_index.h"
#include "core/go/go_symbols.h"
#include "core/go/locate.h"
#include "core/modules/execute_only.h"
#include "core/modules/name_search.h"
#include "core/process/error.h"

static bool is_loaded_file(const struct module *module, const struct elf_file *file, const Elf64_Phdr *headers,
			   size_t count)
{
	if (count != module->header_count || memcmp(headers, module->headers, count * sizeof *headers) != 0)
		return false;
	if (file->inode == module->inode)
		return true;
	execute_only_open();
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
	execute_only_open();
	for (const Elf64_Phdr *header = module->headers; header < module->headers + module->header_count; header++) {
		size_t end = header->p_offset + header->p_filesz;

		if (header->p_type != PT_LOAD || !(header->p_flags & PF_X))
			continue;
		if (end > module->text_copy.size && !vec_grow(&module->text_copy, end - module->text_copy.size))
			return out_of_memory();
		memcpy((char *)module->text_copy.data + header->p_offset, (void *)(module->bias + header->p_vaddr),
		       header->p_filesz);
	}
	return 0;
}

/* strip -x leaves a table that has only the global functions, and those that were hidden. */
static bool has_static_functions(const struct symbol_table *table)
{
	bool is_in_file = false;

	for (const Elf64_Sym *symbol = table->symbols; table->count && symbol < table->symbols + table->count;
	     symbol++) {
		if (ELF64_ST_TYPE(symbol->st_info) == STT_FILE)
			is_in_file = *symbol_name(table, symbol);
		if (is_in_file && symbol->st_info == ELF64_ST_INFO(STB_LOCAL, STT_FUNC) &&
		    !ELF64_ST_VISIBILITY(symbol->st_other))
			return true;
	}
	return false;
}

static void find_text(struct module *module)
{
	module->text_low = module->high;
	module->text_high = module->low;
	for (const Elf64_Phdr *header = module->headers; header < module->headers + module->header_count; header++) {
		uintptr_t start = module->bias + header->p_vaddr;

		if (header->p_type != PT_LOAD || !(header->p_flags & PF_X) || !module_holds(module, start))
			continue;
		module->text_low = MIN(module->text_low, start);
		module->text_high = MAX(module->text_high, start + MIN(header->p_filesz, module->high - start));
	}
	module->text_low = MIN(module->text_low, module->text_high);
}

int module_open(struct module *module)
{
	int error = 0;

	if (module->opened)
		return 0;
	if (module->is_main && !module->file.image.data)
		error = try_file(module, "/proc/self/exe");
	if (!error && !module->file.image.data && !module->is_vdso)
		error = try_file(module, module->path);
	/* A memory file has no other path than its descriptor's. */
	if (!error && !module->file.image.data && starts_with(module->path, "/memfd:"))
		error = try_file(module, module->loaded_as);
	if (!error && !module->file.image.data)
		error = copy_text(module);
	if (!error && module->file.image.data && !has_static_functions(&module->file.symtab)) {
		error = debug_file_open(module->path, &module->file, &module->debug);
		if (error)
			error = fail(ENOMEM, "cannot read the debug file of %s: %s", module->name, strerror(-error));
	}
	if (error) {
		elf_file_close(&module->file);
		return error;
	}
	module->tables[LOCAL] =
		module->file.symtab.count >= module->debug.symtab.count ? module->file.symtab : module->debug.symtab;
	find_text(module);
	module->go_fault = go_table_locate(&module->file, module->bias, &module->go);
	if (module->go.count &&
	    !go_symbols_make(&module->go, module->bias, &module->tables[LOCAL], &module->go_symbols))
		return out_of_memory();
	module->opened = true;
	return 0;
}

struct code_view module_text(const struct module *module, uintptr_t address, size_t size)
{
	const Elf64_Phdr *segment = module_segment(module, address, PF_X);
	const uint8_t *image = module->file.image.data ? module->file.image.data : module->text_copy.data;
	size_t offset;

	if (!segment || !image)
		return (struct code_view){.address = address};
	offset = address - module->bias - segment->p_vaddr;
	return (struct code_view){image + segment->p_offset + offset, MIN(size, segment->p_filesz - offset), address};
}

void module_close(struct module *module)
{
	elf_file_close(&module->file);
	elf_file_close(&module->debug);
	vec_free(&module->text_copy);
	vec_free(&module->go_symbols);
	vec_free(&module->symbol_copy);
	name_search_forget(module);
	if (module->function_table)
		munmap(module->function_table, module->function_table_bytes);
	vec_free(&module->branch_targets);
	vec_free(&module->rseq_sections);
	module->has_all_rseq_sections = false;
	vec_free(&module->unknown_code.references);
	hash_map_free(&module->unknown_code.targets);
	module->unknown_code.is_loaded = false;
}

uintptr_t module_unwind_header(struct module *module, size_t *count)
{
	const Elf64_Phdr *segment = module_header(module, PT_GNU_EH_FRAME);
	uintptr_t header = module->bias + (segment ? segment->p_vaddr : module->file.eh_frame);
	struct bytes memory = segment || module->file.eh_frame_size ? module_memory(module, header) : (struct bytes){0};

	if (!segment && memory.data) {
		size_t size = MIN(module->file.eh_frame_size, (uintptr_t)memory.data + memory.size - header);

		if (!module->frame_index.data)
			module->frame_index =
				eh_frame_index((struct bytes){(const uint8_t *)header, size}, module->low);
		memory = module->frame_index;
		header = (uintptr_t)memory.data;
	}
	*count = memory.data ? eh_frame_count(memory, header) : 0;
	return header;
}
