/*
 * There are three ways in, tried in this order:
 *  - mprotect() adds write access for a moment;
 *  - /proc/self/mem needs none, but copies with no promise of atomicity;
 *  - a changed copy of the pages is moved over them by mremap(), which is atomic for any number of bytes.
 */
#include "core/patch/write_text.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/syscalls.h"
#include "core/hit/grace_period.h"
#include "core/modules/module.h"
#include "core/process/error.h"
#include "core/process/snapshot.h"

struct edit {
	uintptr_t address;
	uint32_t size;
	uint32_t at; /* of its new bytes in edits.bytes; as many follow, for the old ones */
	bool done;
};

bool edits_add(struct edits *edits, uintptr_t address, const uint8_t *bytes, size_t size)
{
	const uint8_t *old = (const uint8_t *)address;
	struct edit edit;

	for (; size && *old == *bytes; size--)
		old++, bytes++;
	while (size && old[size - 1] == bytes[size - 1])
		size--;
	edit = (struct edit){(uintptr_t)old, size, edits->bytes.size, false};
	return !size || (vec_append(&edits->bytes, bytes, size) && vec_append(&edits->bytes, old, size) &&
			 vec_append(&edits->list, &edit, sizeof edit));
}

void edits_free(struct edits *edits)
{
	vec_free(&edits->list);
	vec_free(&edits->bytes);
}

/* Edits within one mapping, or in several that an edit runs across. */
struct run {
	struct edits *edits;
	struct edit *first, *end;
	uintptr_t low, high;
};

static uint8_t *new_bytes(const struct run *run, const struct edit *edit)
{
	return (uint8_t *)run->edits->bytes.data + edit->at;
}

#define HELD_MAX 16
#define CLOSE_TRIES 3

/* The mappings that stay writable until text_close(), as they were before. */
static struct {
	bool is_on;
	size_t count;
	struct mapping mappings[HELD_MAX];
} held;

static const struct mapping *held_at(uintptr_t address)
{
	for (const struct mapping *mapping = held.mappings; mapping < held.mappings + held.count; mapping++)
		if (mapping->start <= address && address < mapping->end)
			return mapping;
	return NULL;
}

static bool writes_generated;

void text_expect_generated(void)
{
	writes_generated = true;
}

/* Our own code is in no module either, and is never guarded. */
static int guard_outside_modules(uintptr_t address)
{
	const char *flag;
	int guard = writes_generated ? arch_guard_protection(&flag) : 0;

	return guard && snapshot_has_flag(address, flag) ? guard : 0;
}

/* With no /proc, as after chroot(), a module's text is taken to be as the loader left it. */
static struct mapping mapping_at(uintptr_t address)
{
	const struct mapping *found = maps_find(snapshot_maps(), address);
	const struct module *module = module_at(address);
	struct mapping mapping = {align_down(address, page_size), align_up(address + 1, page_size),
				  .protection = PROT_READ | PROT_EXEC, .path = ""};

	if (found)
		mapping = *found;
	if (held_at(address))
		mapping.protection = held_at(address)->protection;
	/* qemu-user on x86_64 lists a module's text as part of the read-only mapping before it. */
	if (module && mapping.start <= module->low && module_segment(module, address, PF_X))
		mapping.protection |= PROT_EXEC;
	if (module)
		mapping.protection |= arch_text_protection(module->headers, module->header_count, module->bias);
	else
		mapping.protection |= guard_outside_modules(address);
	return mapping;
}

/* Whole mappings are changed, so that none is split. Returns how far it came. */
static uintptr_t protect(uintptr_t low, uintptr_t high, int extra)
{
	while (low < high) {
		struct mapping mapping = mapping_at(low);

		if (held_at(low)) {
			low = held_at(low)->end;
			continue;
		}
		if (!(mapping.protection & PROT_WRITE)) {
			if (mprotect((void *)mapping.start, mapping.end - mapping.start, mapping.protection | extra))
				break;
			if (extra && held.is_on && held.count < HELD_MAX)
				held.mappings[held.count++] = mapping;
		}
		low = mapping.end;
	}
	return low;
}

void text_hold_open(void)
{
	held.is_on = true;
}

bool text_close_later(uintptr_t start, size_t size)
{
	if (!held.is_on || held.count == HELD_MAX)
		return false;
	held.mappings[held.count++] = (struct mapping){start, start + size, .protection = PROT_READ | PROT_EXEC};
	return true;
}

static void close_held(void)
{
	if (held.count)
		snapshot_maps_changed();
	while (held.count) {
		const struct mapping *mapping = &held.mappings[--held.count];

		for (int tries = 0; tries < CLOSE_TRIES; tries++)
			if (mprotect((void *)mapping->start, mapping->end - mapping->start, mapping->protection) == 0)
				break;
	}
}

void text_close(void)
{
	close_held();
	held.is_on = false;
}

static bool may_tear(const struct run *run, const struct edit *edit)
{
	return !run->edits->live || edit->size == 1 || snapshot_is_alone();
}

static void write_directly(const struct run *run)
{
	uintptr_t opened = protect(run->low, run->high, PROT_WRITE), closed = run->low;

	for (struct edit *edit = run->first; opened >= run->high && edit < run->end; edit++) {
		const uint8_t *bytes = new_bytes(run, edit);

		edit->done = run->edits->live && arch_store_code(edit->address, bytes, edit->size);
		if (!edit->done && may_tear(run, edit)) {
			/* Not memcpy(), which may be what we are changing. */
			for (size_t i = 0; i < edit->size; i++)
				((volatile uint8_t *)edit->address)[i] = bytes[i];
			edit->done = true;
		}
		arch_flush_code(edit->address, edit->size);
	}
	for (int tries = 0; tries < CLOSE_TRIES; tries++)
		closed = protect(closed, opened, 0);
}

/* No libc function runs between the first byte and the last. */
static bool write_by_kernel(int *fd, uintptr_t address, const void *bytes, size_t size)
{
	if (*fd < 0)
		*fd = file_open("/proc/thread-self/mem", O_WRONLY);
	return *fd >= 0 && system_call(SYS_pwrite64, *fd, (long)bytes, (long)size, (long)address, 0, 0) == (long)size;
}

/* Maps the same part of the same file if it can, so that tools still see the pages as the module's. */
static void *map_stand_in(const struct mapping *mapping, uintptr_t low, size_t size, int protection)
{
	int fd = mapping->inode ? file_open(mapping->path, O_RDONLY) : -1;
	struct stat status;
	bool same = fd >= 0 && fstat(fd, &status) == 0 && status.st_ino == mapping->inode;
	void *pages = mmap(NULL, size, protection, same ? MAP_PRIVATE : MAP_PRIVATE | MAP_ANONYMOUS, same ? fd : -1,
			   same ? (off_t)(mapping->offset + low - mapping->start) : 0);

	if (fd >= 0)
		close(fd);
	return pages;
}

/* Others write to shared and writable pages too, and their writes would be lost. */
bool text_is_replaceable(uintptr_t address)
{
	struct mapping mapping = mapping_at(address);

	return !mapping.shared && !(mapping.protection & PROT_WRITE) && *mapping.path != '[';
}

static bool replace_pages(uintptr_t low, const struct vec *content, int *fd)
{
	struct mapping mapping = mapping_at(low);
	size_t size = content->size;
	void *pages;
	bool filled;

	if (!text_is_replaceable(low)) {
		errno = EACCES;
		return false;
	}
	pages = map_stand_in(&mapping, low, size, PROT_READ | PROT_WRITE);
	if (pages == MAP_FAILED)
		return false;
	filled = mprotect(memcpy(pages, content->data, size), size, mapping.protection) == 0;
	if (!filled) {
		munmap(pages, size);
		pages = map_stand_in(&mapping, low, size, mapping.protection);
		if (pages == MAP_FAILED)
			return false;
		filled = write_by_kernel(fd, (uintptr_t)pages, content->data, size);
	}
	arch_flush_code((uintptr_t)pages, size);
	if (filled && mremap(pages, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)low) != MAP_FAILED)
		return true;
	munmap(pages, size);
	return false;
}

/* Makes this edit, and the later ones that share its pages. */
static bool write_by_replacing(const struct run *run, struct edit *first, int *fd)
{
	uintptr_t low = align_down(first->address, page_size), high = low + page_size;
	struct vec content = {0};
	struct edit *end = first;
	bool done;

	/* The new pages will not be writable. */
	close_held();
	for (; end < run->end && end->address < high; end++)
		high = align_up(end->address + end->size, page_size);
	done = vec_append(&content, (void *)low, high - low);
	for (struct edit *edit = first; done && edit < end; edit++)
		memcpy((char *)content.data + (edit->address - low), new_bytes(run, edit), edit->size);
	done = done && replace_pages(low, &content, fd);
	for (struct edit *edit = first; done && edit < end; edit++)
		edit->done = true;
	vec_free(&content);
	return done;
}

static int write_run(const struct run *run, int *fd)
{
	write_directly(run);
	for (struct edit *edit = run->first; edit < run->end; edit++) {
		if (!edit->done && may_tear(run, edit))
			edit->done = write_by_kernel(fd, edit->address, new_bytes(run, edit), edit->size);
		if (!edit->done && !write_by_replacing(run, edit, fd))
			return fail(errno == ENOMEM ? ENOMEM : EACCES,
				    "cannot write to the code at %#lx with mprotect, /proc/self/mem or mremap: %s",
				    (unsigned long)edit->address, strerror(errno));
	}
	return 0;
}

static int write_all(struct edits *edits)
{
	struct edit *last = VEC_AT(&edits->list, struct edit, VEC_COUNT(&edits->list, struct edit));
	struct run run = {edits, .end = edits->list.data};
	int fd = -1, error = 0;

	while (!error && run.end < last) {
		run.first = run.end;
		run.low = run.high = run.first->address;
		for (; run.end < last && (run.end == run.first || run.end->address < run.high); run.end++)
			while (run.high < run.end->address + run.end->size)
				run.high = mapping_at(run.high).end;
		error = write_run(&run, &fd);
	}
	if (fd >= 0)
		close(fd);
	return error;
}

/* Keeps only the edits that were made, turned round. */
static void reverse(struct edits *edits)
{
	struct edit *kept = edits->list.data;

	VEC_EACH(&edits->list, struct edit, edit) {
		uint8_t *bytes = (uint8_t *)edits->bytes.data + edit->at;

		if (!edit->done)
			continue;
		for (size_t i = 0; i < edit->size; i++) {
			uint8_t written = bytes[i];

			bytes[i] = bytes[edit->size + i];
			bytes[edit->size + i] = written;
		}
		edit->done = false;
		*kept++ = *edit;
	}
	edits->list.size = (char *)kept - (char *)edits->list.data;
}

static int by_address(const void *a, const void *b)
{
	return COMPARE(((const struct edit *)a)->address, ((const struct edit *)b)->address);
}

int edits_apply(struct edits *edits)
{
	int error;

	if (!edits->list.size)
		return 0;
	if (!vec_sort(&edits->list, sizeof(struct edit), by_address))
		return out_of_memory();
	error = write_all(edits);
	reverse(edits);
	if (error) {
		write_all(edits);
		edits->list.size = 0;
	}
	threads_sync();
	return error;
}

bool text_is_writable(uintptr_t address)
{
	struct mapping mapping = mapping_at(address);
	bool writable = protect(mapping.start, mapping.end, PROT_WRITE) >= mapping.end;

	protect(mapping.start, mapping.end, 0);
	return writable;
}
