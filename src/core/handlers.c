/* Looks at a probe's handlers: where they lie, and which detour they need. */
#include <sys/mman.h>

#include "core/attach.h"
#include "core/error.h"
#include "core/module.h"
#include "core/operation.h"

void no_handler(struct probe_hit *hit, void *data)
{
	(void)hit;
	(void)data;
}

size_t read_module_code(const struct module *module, uintptr_t address, uint8_t *bytes, size_t size)
{
	const Elf64_Phdr *segment = module_segment(module, address, PF_R | PF_X);

	if (!segment)
		return 0;
	size = MIN(size, module->bias + segment->p_vaddr + segment->p_filesz - address);
	read_unpatched(address, bytes, size);
	return size;
}

/* Code outside modules may change, libc's may touch errno, ours reads the full frame, and a replacement is anything. */
static size_t read_light_code(uintptr_t address, uint8_t *bytes, size_t size)
{
	const struct module *module = module_at(address);
	const struct site *site = site_find(address);

	if (!module || module_is_system(module) || starts_with(module->name, "libprobe.so"))
		return 0;
	for (const struct hook *hook = site ? site->hooks : NULL; hook; hook = hook->next)
		if (hook->group->probe->replacement)
			return 0;
	return read_module_code(module, address, bytes, size);
}

static uint8_t path_for(probe_handler *handler)
{
	return handler ? arch_classify_handler(handler, read_light_code) : PATH_BARE;
}

void probe_classify(struct probe *probe)
{
	STORE(probe->entry_path, path_for(probe->opts.on_entry));
	STORE(probe->return_path, path_for(probe->opts.on_return));
	STORE(probe->after_path, path_for(probe->opts.on_after));
}

struct callbacks {
	uintptr_t at[7];
};

static struct callbacks callbacks_of(const struct probe *probe)
{
	const struct probe_opts *opts = &probe->opts;

	return (struct callbacks){{(uintptr_t)opts->on_entry, (uintptr_t)opts->on_return, (uintptr_t)opts->on_after,
				   (uintptr_t)opts->on_match, (uintptr_t)opts->on_site,
				   (uintptr_t)opts->thread_counters, (uintptr_t)probe->replacement}};
}

/* Generated code may be made executable later, so only a module's data is refused. */
int probe_check_callbacks(const struct probe *probe)
{
	struct callbacks callbacks = callbacks_of(probe);

	for (size_t i = 0; i < COUNT_OF(callbacks.at); i++) {
		const struct module *module = module_at(callbacks.at[i]);
		const struct mapping *mapping = module && !module_segment(module, callbacks.at[i], PF_X)
							? maps_find(operation_maps(), callbacks.at[i])
							: NULL;

		if (mapping && !(mapping->protection & PROT_EXEC))
			return fail(EFAULT, "the handler or replacement at %p is data, not code",
				    (void *)callbacks.at[i]);
	}
	return 0;
}

bool probe_runs_code_of(const struct probe *probe, const struct module *module)
{
	struct callbacks callbacks = callbacks_of(probe);

	for (size_t i = 0; i < COUNT_OF(callbacks.at); i++)
		if (module_holds(module, callbacks.at[i]))
			return true;
	return false;
}
