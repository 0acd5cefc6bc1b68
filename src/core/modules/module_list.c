#include "core/modules/module_list.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/util.h"
#include "core/modules/dynamic.h"
#include "core/modules/module_file.h"

void module_free(struct module *module)
{
	module_close(module);
	vec_free(&module->name_index);
	if (module->frame_index.data)
		munmap((void *)module->frame_index.data, module->frame_index.size);
	free(module->headers);
	free(module->path);
	free(module->loaded_as);
	free(module->name);
	free(module);
}

static char *without_deleted(const char *path)
{
	static const char mark[] = " (deleted)";
	size_t length = strlen(path), kept = length - (sizeof mark - 1);

	return strndup(path, length >= sizeof mark && strcmp(path + kept, mark) == 0 ? kept : length);
}

/* Programs go by the name that they were started under: on Debian, redis-server is a link to redis-check-rdb. */
static bool is_link_to(const char *link, const char *path)
{
	return !starts_with(link, "/proc/") && !starts_with(link, "/dev/fd/") &&
	       same_file(file_id(link), file_id(path));
}

struct module *module_add(struct module *shape, const char *loaded_as, const char *path)
{
	struct module *module = malloc(sizeof *module), **end = &modules;
	size_t headers_size = shape->header_count * sizeof(Elf64_Phdr);
	const char *soname;

	if (!module)
		return NULL;
	dynamic_read(shape);
	soname = dynamic_soname(shape);
	*module = *shape;
	module->headers = malloc(headers_size);
	module->loaded_as = strdup(loaded_as);
	module->path = without_deleted(path);
	module->name =
		*soname ? strdup(soname) : without_deleted(file_name(is_link_to(loaded_as, path) ? loaded_as : path));
	if (!module->headers || !module->loaded_as || !module->path || !module->name) {
		module_free(module);
		return NULL;
	}
	memcpy(module->headers, shape->headers, headers_size);
	module->serial = ++modules_serial;
	module->present = true;
	module->is_own = starts_with(soname, "libprobe.so") || strcmp(soname, "libprobe-preload.so") == 0;
	while (*end)
		end = &(*end)->next;
	*end = module;
	return module;
}
