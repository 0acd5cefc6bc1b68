#include "cli/processes/mirror.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash_map.h"
#include "base/libc_names.h"
#include "base/sparse_memory.h"
#include "cli/processes/perf_maps.h"
#include "core/modules/demangle.h"
#include "core/modules/file_module.h"
#include "core/modules/find_functions.h"
#include "core/resolve/match.h"
#include "source/go/frames.h"
#include "source/source_frames.h"

#define IMAGE_BYTES_MAX (1 << 30)
#define HEADERS_MAX 64

struct entry {
	struct mirror mirror;
	int fd; /* or -1 for one that was made from memory */
	uint64_t version;
	const struct file_rights *rights; /* of the first process that had it, or NULL */
	char *path;			  /* as that one knew it; the module's is whatever the latest has said */
};

static struct vec entries = {.on_heap = true}; /* of struct entry *, by number */
static struct hash_map by_version;
static struct asker *opening_for;
static const struct file_rights *opening_with; /* where no process is asking */

static int open_for_asker(const char *path)
{
	errno = ENOENT;
	if (opening_for)
		return asker_open(opening_for, path);
	return opening_with ? open_with_rights(opening_with, path) : -1;
}

/* A file that is cut short under its mapping then reads as zeros, which the parsers take as they take any bytes. */
static void on_truncated_file(int signal, siginfo_t *info, void *context)
{
	size_t page = getauxval(AT_PAGESZ);

	(void)context;
	if (info->si_code != BUS_ADRERR ||
	    mmap((void *)align_down((uintptr_t)info->si_addr, page), page, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
		sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

void mirrors_open_files_as(struct asker *asker)
{
	if (elf_file_opener != open_for_asker)
		sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_truncated_file, .sa_flags = SA_SIGINFO}, NULL);
	elf_file_opener = open_for_asker;
	opening_for = asker;
}

/* Differs for another file, and for this one once it is written to. */
static uint64_t version_of(int fd)
{
	struct stat status = {0};

	fstat(fd, &status);
	return hash_bytes(HASH_SEED,
			  (uint64_t[]){status.st_dev, status.st_ino, status.st_size, status.st_mtim.tv_sec,
				       status.st_mtim.tv_nsec},
			  5 * sizeof(uint64_t)) |
	       1;
}

static uint64_t key_of(uint64_t version, unsigned copy)
{
	return hash_bytes(version, &copy, sizeof copy) | 1;
}

/* Takes over the file and its descriptor. */
static struct entry *add_entry(struct elf_file *file, int fd, uint64_t version, const char *path, unsigned copy)
{
	uint64_t *known = hash_map_put(&by_version, key_of(version, copy));
	struct entry *entry = known ? calloc(1, sizeof *entry) : NULL;
	struct module *module;

	modules = NULL;
	if (!entry || module_add_elf(file, fd, path, path, &module) ||
	    !vec_append(&entries, &entry, sizeof(struct entry *))) {
		free(entry);
		if (fd >= 0)
			close(fd);
		return NULL;
	}
	module->is_offline = false;
	*entry = (struct entry){{module, VEC_COUNT(&entries, struct entry *)}, fd, version};
	*known = (uintptr_t)entry;
	return entry;
}

/* Takes over the descriptor, which may be -1. */
static struct entry *entry_for_file(int fd, const char *path, unsigned copy)
{
	uint64_t version = fd < 0 ? 0 : version_of(fd);
	struct entry *entry = fd < 0 ? NULL : (struct entry *)hash_map_get(&by_version, key_of(version, copy));
	struct elf_file file;

	if (fd < 0)
		return NULL;
	if (entry || elf_file_map(fd, &file))
		close(fd);
	else
		entry = add_entry(&file, fd, version, path, copy);
	return entry;
}

static struct entry *from_file(int fd, const struct module_question *question, const char *path, unsigned copy)
{
	struct entry *entry = entry_for_file(fd, path, copy);

	return entry && module_fingerprint(entry->mirror.module) == question->key.fingerprint ? entry : NULL;
}

struct module *mirror_expect(const char *path)
{
	char *real = realpath(path, NULL);
	struct entry *entry = real ? entry_for_file(elf_file_opener(real), real, 0) : NULL;

	free(real);
	modules = NULL;
	return entry && !module_open(entry->mirror.module) ? entry->mirror.module : NULL;
}

/* The loader has turned some entries of the dynamic section into addresses in that process. */
static void unrelocate(uint8_t *image, size_t size, const struct module *shape)
{
	const Elf64_Phdr *dynamic = module_header(shape, PT_DYNAMIC);

	if (!dynamic || dynamic->p_offset % _Alignof(Elf64_Dyn))
		return;
	for (size_t at = dynamic->p_offset; at < size - sizeof(Elf64_Dyn) && ((Elf64_Dyn *)(image + at))->d_tag;
	     at += sizeof(Elf64_Dyn))
		if (module_holds(shape, ((Elf64_Dyn *)(image + at))->d_un.d_ptr))
			((Elf64_Dyn *)(image + at))->d_un.d_ptr -= shape->bias;
}

/* Puts a file with no sections together again from its segments. */
static bool read_image(int memory, uintptr_t low, struct elf_file *file)
{
	Elf64_Phdr headers[HEADERS_MAX];
	struct module shape = {.headers = headers};
	size_t size = sizeof(Elf64_Ehdr);
	Elf64_Ehdr header;
	uint8_t *image;

	if (pread(memory, &header, sizeof header, (off_t)low) != sizeof header || header.e_phnum > HEADERS_MAX ||
	    pread(memory, headers, header.e_phnum * sizeof *headers, (off_t)(low + header.e_phoff)) !=
		    (ssize_t)(header.e_phnum * sizeof *headers))
		return false;
	shape.header_count = header.e_phnum;
	module_find_extent(&shape);
	shape.bias = low - shape.low;
	shape.high = 0;
	module_find_extent(&shape);
	for (size_t i = 0; i < shape.header_count; i++) {
		if (headers[i].p_offset > IMAGE_BYTES_MAX || headers[i].p_filesz > IMAGE_BYTES_MAX)
			return false;
		size = MAX(size, headers[i].p_offset + headers[i].p_filesz);
	}
	image = map_sparse(size);
	if (!image)
		return false;
	for (size_t i = 0; i < shape.header_count; i++)
		if (headers[i].p_type == PT_LOAD && pread(memory, image + headers[i].p_offset, headers[i].p_filesz,
							  (off_t)(shape.bias + headers[i].p_vaddr)) < 0)
			memset(image, 0, SELFMAG);
	((Elf64_Ehdr *)image)->e_shoff = 0;
	unrelocate(image, size, &shape);
	if (elf_file_parse((struct bytes){image, size}, file) == 0)
		return true;
	elf_file_close(file);
	return false;
}

/* What a process has in its memory serves no other channel. The vDSO is the same in all, so ours is read. */
static struct entry *from_memory(struct asker *asker, const struct module_question *question, const char *path,
				 unsigned copy)
{
	uint64_t version = hash_bytes(question->is_vdso ? 0 : asker->channel->inode, &question->key.fingerprint,
				      sizeof(uint64_t)) |
			   1;
	struct entry *entry = (struct entry *)hash_map_get(&by_version, key_of(version, copy));
	struct elf_file file;
	char memory_path[64];
	int memory;

	if (entry)
		return entry;
	snprintf(memory_path, sizeof memory_path, "/proc/%d/mem", question->is_vdso ? getpid() : asker_pid(asker));
	memory = open(memory_path, O_RDONLY | O_CLOEXEC);
	if (memory < 0)
		return NULL;
	if (read_image(memory, question->is_vdso ? getauxval(AT_SYSINFO_EHDR) : question->key.low, &file))
		entry = add_entry(&file, -1, version, path, copy);
	close(memory);
	if (entry && !question->is_vdso)
		entry->mirror.module->file_fault =
			"its file was deleted or replaced since it was loaded, or cannot be read";
	return entry;
}

static bool is_deleted(struct asker *asker, uintptr_t address)
{
	const struct mapping *mapping = asker_pid(asker) ? maps_find(&asker->maps, address) : NULL;

	return mapping && strstr(mapping->path, " (deleted)");
}

struct mirror *mirror_find(struct asker *asker, const struct module_question *question, const char *path, unsigned copy)
{
	struct entry *entry = NULL;

	if (!question->is_vdso)
		entry = from_file(asker_open_mapped(asker, question->key.low, question->is_main), question, path, copy);
	if (!entry && !question->is_vdso) {
		entry = from_file(asker_open(asker, path), question, path, copy);
		/* Only a build id shows that a file in the place of a deleted one is a copy of it. */
		if (entry && !entry->mirror.module->file.build_id.size && is_deleted(asker, question->key.low))
			entry = NULL;
	}
	if (!entry)
		entry = from_memory(asker, question, path, copy);
	if (entry && !entry->path && (entry->rights = asker_keep_rights(asker)))
		entry->path = strdup(path);
	return entry ? &entry->mirror : NULL;
}

static const struct entry *entry_of(struct stack_frame frame)
{
	bool is_known = frame.file && frame.file <= VEC_COUNT(&entries, struct entry *);

	return is_known ? *VEC_AT(&entries, struct entry *, frame.file - 1) : NULL;
}

/* Until `opening_with` is cleared, debug files are looked for as the first process would: its rights, and its path. */
static bool lends_names(const struct entry *entry)
{
	char *path = entry && entry->path ? strdup(entry->path) : NULL;

	if (path) {
		free(entry->mirror.module->path);
		entry->mirror.module->path = path;
		opening_with = entry->rights;
	}
	return entry && (entry->fd < 0 || version_of(entry->fd) == entry->version) &&
	       functions_load(entry->mirror.module) == 0;
}

/* A return address may lie just past its function's end. */
static uintptr_t call_address(const struct module *module, struct stack_frame frame)
{
	return module->low + frame.address - 1;
}

void mirror_name_frame(struct stack_frame frame, const char **module_name, char *name, size_t size)
{
	const struct entry *entry = entry_of(frame);
	struct module *module = entry ? entry->mirror.module : NULL;
	struct function *function = lends_names(entry) ? function_at(module, call_address(module, frame)) : NULL;
	const char *generated = perf_map_name(frame);
	struct match match;
	bool lasting;
	size_t stem;

	opening_with = NULL;
	*module_name = entry && entry->mirror.label ? entry->mirror.label : "";
	if (generated) {
		snprintf(name, size, "%s", generated);
		return;
	}
	/* musl has no tables to tell where its functions of unknown size end, and those call nothing. */
	if (!function || (function->flags & FUNCTION_UNSIZED && names_musl(module->name))) {
		snprintf(name, size, "0x%" PRIx64, frame.address + (module ? module->low - module->bias : 0));
		return;
	}
	match = match_function(module, function);
	snprintf(name, size, "%s", match_name(&match, &lasting));
	if (!match_is_go(&match) && clone_kind(name, &stem))
		name[stem] = 0;
}

struct description {
	struct profile *profile;
	const char *module;
	char name[NAME_MAX_SIZE + 32]; /* the symbol's */
	uint32_t stack;
};

/* The real function keeps its symbol's name, under which targets know it. */
static void add_source_frame(void *context, const struct source_frame *source)
{
	struct description *description = context;
	bool has_symbol = !source->is_inlined && (!starts_with(description->name, "0x") || !*source->function);
	struct named_frame frame = {has_symbol ? description->name : source->function, description->module,
				    source->file, source->line, source->is_inlined};

	description->stack = profile_add_stack(description->profile, description->stack,
					       profile_add_frame(description->profile, frame));
}

/* Go's table names every frame itself. */
static void add_go_frame(void *context, const struct source_frame *source)
{
	struct description *description = context;

	snprintf(description->name, sizeof description->name, "%s", source->function);
	add_source_frame(description, source);
}

uint32_t mirror_describe_frame(struct stack_frame frame, struct profile *profile)
{
	const struct entry *entry = entry_of(frame);
	struct description description = {profile};
	struct module *module;

	mirror_name_frame(frame, &description.module, description.name, sizeof description.name);
	module = lends_names(entry) ? entry->mirror.module : NULL;
	if (!module || !(go_frames_at(module, call_address(module, frame), add_go_frame, &description) ||
			 source_frames_at(module, call_address(module, frame), add_source_frame, &description)))
		add_source_frame(&description, &(struct source_frame){.function = ""});
	opening_with = NULL;
	return description.stack;
}
