/* Counts each distinct stack in a lock-free table. Frames are named later, by whoever reports. */
#include <dlfcn.h>
#include <elf.h>
#include <limits.h>
#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "preload/lanes.h"

static char program[PATH_MAX];

/* The same address means another thing in another program. */
static uint64_t image_salt;

void stacks_start(void)
{
	if (!image_salt && readlink("/proc/self/exe", program, sizeof program - 1) < 0)
		program[0] = 0;
	image_salt = hash_bytes(HASH_SEED, program, strlen(program)) ^ getauxval(AT_PHDR) ^ getauxval(AT_BASE) << 8;
}

static uint64_t fingerprint_of(const struct dl_find_object *found)
{
	bool is_program = !*found->dlfo_link_map->l_name;

	return hash_bytes(HASH_SEED, is_program ? (char *)align_down(getauxval(AT_PHDR), 4096) : found->dlfo_map_start,
			  FINGERPRINT_SIZE);
}

/* The reader has another working directory. If ours has changed since dlopen(), the fingerprint shows it. */
static OUT_OF_LINE uint32_t add_relative_path(struct session *session, const char *path)
{
	char whole[STRING_SIZE];
	long size = arch_syscall(SYS_getcwd, (long)whole, sizeof whole, 0, 0, 0, 0);

	if (size <= 0 || size + strlen(path) >= sizeof whole)
		return session_add_string(session, path, strlen(path));
	whole[size - 1] = '/';
	memcpy(whole + size, path, strlen(path) + 1);
	return session_add_string(session, whole, strlen(whole));
}

static uint32_t module_of(struct session *session, void *address)
{
	struct stack_module *module;
	struct dl_find_object found;
	const char *path;
	uint64_t fingerprint;
	uint32_t offset;

	if (_dl_find_object(address, &found))
		return 0;
	path = *found.dlfo_link_map->l_name ? found.dlfo_link_map->l_name : program;
	fingerprint = fingerprint_of(&found);
	offset = LOAD(session->shared->stack_modules);
	/* A process's modules were added lately; beyond those, a second entry costs less than the search. */
	for (int steps = 0; steps < 256 && (module = session_data(session, offset, sizeof *module)); steps++) {
		if (module->bias == found.dlfo_link_map->l_addr && module->fingerprint == fingerprint)
			return offset;
		offset = module->next;
	}
	offset = session_allocate(session, sizeof *module);
	module = session_data(session, offset, sizeof *module);
	if (!module)
		return 0;
	*module = (struct stack_module){LOAD(session->shared->stack_modules),
					*path == '/' ? session_add_string(session, path, strlen(path))
						     : add_relative_path(session, path),
					found.dlfo_link_map->l_addr, fingerprint};
	while (!SWAP_IF(session->shared->stack_modules, &module->next, offset))
		;
	return offset;
}

void stacks_add(const struct probe_hit *hit, const struct point *point)
{
	struct session *session = &point->collector->session;
	void *frames[1 + STACK_DEPTH_MAX + 1];
	size_t count = probe_backtrace(hit, frames, COUNT_OF(frames)), depth = MIN(count - 1, STACK_DEPTH_MAX);
	size_t size = sizeof(struct stack) + depth * sizeof(struct stack_frame);
	uint64_t hash = image_salt;
	uint32_t *bucket, offset;
	struct stack *stack;

	for (size_t i = 0; i < count; i++)
		hash = ((hash << 23 | hash >> 41) ^ (uintptr_t)frames[i]) * UINT64_C(0x9e3779b97f4a7c15);
	bucket = &session->shared->stack_buckets[(hash >> 32) % BUCKETS];
	for (offset = LOAD(*bucket); (stack = session_data(session, offset, sizeof *stack)); offset = stack->next) {
		if (stack->hash == hash) {
			ADD(stack->count, 1);
			return;
		}
	}
	offset = session_allocate(session, size);
	stack = session_data(session, offset, size);
	if (!stack) {
		count_dropped(point->collector);
		return;
	}
	*stack = (struct stack){LOAD(*bucket), point->function, depth, count == COUNT_OF(frames), hash, 1};
	for (size_t i = 0; i < depth; i++)
		stack->frames[i] =
			(struct stack_frame){(uintptr_t)frames[i + 1], module_of(session, (char *)frames[i + 1] - 1)};
	while (!SWAP_IF(*bucket, &stack->next, offset))
		;
}

struct frame_search {
	uint64_t fingerprint, offset;
	void *address;
};

static bool lies_at(struct frame_search *search, uintptr_t bias)
{
	struct dl_find_object found;

	search->address = (void *)(bias + search->offset);
	return _dl_find_object(search->address, &found) == 0 && found.dlfo_link_map->l_addr == bias &&
	       fingerprint_of(&found) == search->fingerprint;
}

static int try_module(struct dl_phdr_info *info, size_t size, void *search)
{
	(void)size;
	return lies_at(search, info->dlpi_addr);
}

/* The frame's module may have been unloaded since, or lie elsewhere after exec(). */
bool stacks_name_frame(const char *path, const struct stack_module *module, uint64_t address, char *name, size_t size)
{
	struct frame_search search = {module->fingerprint, address - module->bias};

	(void)path;
	return (lies_at(&search, module->bias) || dl_iterate_phdr(try_module, &search)) &&
	       probe_symbolize(search.address, name, size) == 0;
}
