/* Names stack frames. The process may be gone, so its files are read. One that has changed since is not used. */
#include "cli/cli.h"
#include "core/module.h"

bool name_frame_from_file(const char *path, const struct stack_module *loaded, uint64_t address, char *name,
			  size_t size)
{
	static struct map files;
	uint64_t *known = map_put(&files, hash_bytes(HASH_SEED, path, strlen(path)) | 1);
	struct module *module = NULL;

	if (known && !*known)
		*known = module_add_file(path, &module) ? UINT64_MAX : (uintptr_t)module;
	if (!known || *known == UINT64_MAX)
		return false;
	module = (struct module *)*known;
	return module_memory(module, module->low).size >= FINGERPRINT_SIZE &&
	       hash_bytes(HASH_SEED, (void *)module->low, FINGERPRINT_SIZE) == loaded->fingerprint &&
	       probe_symbolize((void *)(module->bias + address - loaded->bias), name, size) == 0;
}
