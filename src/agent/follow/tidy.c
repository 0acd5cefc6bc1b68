#include "agent/follow/tidy.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/engine/module_facts.h"
#include "arch/arch.h"
#include "core/modules/module_file.h"
#include "core/patch/write_text.h"
#include "core/process/snapshot.h"

static struct {
	int fd;
	struct vec page;
	uintptr_t done; /* the last page that was looked at */
} file;

/* A page that was written to is the process's own copy, until it is dropped. A hop, or another tool's patch, keeps it.
 */
static void share_pages_again(const struct module *module, uintptr_t low, uintptr_t high)
{
	for (uintptr_t page = align_down(low, page_size); page < high; page += page_size) {
		const struct mapping *mapping = page == file.done ? NULL : maps_find(snapshot_maps(), page);

		file.done = page;
		if (!mapping || mapping->inode != module->inode || mapping->shared ||
		    mapping->protection != (PROT_READ | PROT_EXEC))
			continue;
		if (pread(file.fd, file.page.data, page_size, (off_t)(mapping->offset + page - mapping->start)) ==
			    (ssize_t)page_size &&
		    memcmp(file.page.data, (void *)page, page_size) == 0)
			madvise((void *)page, page_size, MADV_DONTNEED);
	}
}

static bool open_file(const struct module *module)
{
	struct stat status;

	file.fd = module->inode && file.page.size ? open(module->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
	if (file.fd >= 0 && fstat(file.fd, &status) == 0 && status.st_ino == module->inode)
		return true;
	if (file.fd >= 0)
		close(file.fd);
	return false;
}

static void tidy_modules(void (*tidy)(struct module *module, const struct vec *hops), const struct vec *hops)
{
	snapshot_maps_changed();
	vec_grow(&file.page, page_size);
	for (struct module *module = modules; module; module = module->next)
		tidy(module, hops);
	vec_free(&file.page);
	file.done = 0;
}

static void tidy_excerpts(struct module *module, const struct vec *unused)
{
	(void)unused;
	if (module->facts && open_file(module)) {
		module_excerpts_each(module, share_pages_again);
		close(file.fd);
	}
	module_close(module);
}

void tidy_up(void)
{
	tidy_modules(tidy_excerpts, NULL);
}

static void restore_padding(struct module *module, const struct vec *hops)
{
	struct edits edits = {0};

	if (!open_file(module))
		return;
	VEC_EACH(hops, const uintptr_t, hop) {
		const Elf64_Phdr *segment = module_segment(module, *hop, PF_X);
		uint8_t bytes[ARCH_HOP_SIZE];

		if (segment &&
		    pread(file.fd, bytes, sizeof bytes,
			  (off_t)(*hop - module->bias - segment->p_vaddr + segment->p_offset)) == sizeof bytes)
			edits_add(&edits, *hop, bytes, sizeof bytes);
	}
	if (edits.list.size && edits_apply(&edits) == 0)
		VEC_EACH(hops, const uintptr_t, hop)
			if (module_holds(module, *hop))
				share_pages_again(module, *hop, *hop + ARCH_HOP_SIZE);
	edits_free(&edits);
	close(file.fd);
}

void tidy_hops(const struct vec *hops)
{
	tidy_modules(restore_padding, hops);
}
