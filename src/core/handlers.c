/* Decides which detour a probe's handlers need. */
#include "core/attach.h"
#include "core/module.h"

void no_handler(struct probe_hit *hit, void *data)
{
	(void)hit;
	(void)data;
}

/* Code outside modules may change, libc's may touch errno, ours reads the full frame, and a replacement is anything. */
static size_t read_light_code(uintptr_t address, uint8_t *bytes, size_t size)
{
	const struct module *module = module_at(address);
	const Elf64_Phdr *segment = module ? module_segment(module, address, PF_R | PF_X) : NULL;
	const struct site *site = site_find(address);

	if (!segment || module_is_system(module) || starts_with(module->name, "libprobe.so"))
		return 0;
	for (const struct hook *hook = site ? site->hooks : NULL; hook; hook = hook->next)
		if (hook->group->probe->replacement)
			return 0;
	size = MIN(size, module->bias + segment->p_vaddr + segment->p_filesz - address);
	read_unpatched(address, bytes, size);
	return size;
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

bool probe_runs_code_of(const struct probe *probe, const struct module *module)
{
	const struct probe_opts *opts = &probe->opts;
	const uintptr_t code[] = {(uintptr_t)opts->on_entry,	(uintptr_t)opts->on_return,
				  (uintptr_t)opts->on_after,	(uintptr_t)opts->on_match,
				  (uintptr_t)opts->on_site,	(uintptr_t)opts->thread_counters,
				  (uintptr_t)probe->replacement};

	for (size_t i = 0; i < COUNT_OF(code); i++)
		if (code[i] >= module->low && code[i] < module->high)
			return true;
	return false;
}
