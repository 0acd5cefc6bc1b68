/* Decides which detour a probe's handlers need. */
#include "core/attach.h"
#include "core/module.h"
#include "core/operation.h"

#define BRIEF_MAX 128 /* bytes */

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

#if ARCH_INLINES
/* A copy outlives the probe, so it is made only of code whose address can never mean other code. */
static bool read_brief(probe_handler *handler, struct brief_handler *brief)
{
	const struct module *module = module_at((uintptr_t)handler);
	uint8_t bytes[BRIEF_MAX];
	struct code_view code = {bytes, 0, (uintptr_t)handler};
	size_t size;

	if (handler == no_handler)
		code = (struct code_view){(const uint8_t *)handler, BRIEF_MAX, code.address};
	else
		code.size = read_light_code(code.address, bytes, sizeof bytes);
	size = arch_brief_size(code);
	if (!size || code.size < sizeof(uint64_t))
		return false;
	brief->address = code.address;
	brief->size = size <= BRIEF_COPY_MAX && (module->is_main || handler == no_handler) ? size : 0;
	memcpy(brief->bytes, code.bytes, MAX(brief->size, sizeof(uint64_t)));
	return true;
}

/* A detour has no unwind table, so it takes only handlers about as short as itself, and none under a debugger. */
bool probe_is_brief(struct probe *probe)
{
	const struct probe_opts *opts = &probe->opts;

	return (opts->on_entry || opts->on_return) && MAX(probe->entry_path, probe->return_path) < PATH_FULL &&
	       read_brief(opts->on_entry ? opts->on_entry : no_handler, &probe->handlers[0]) &&
	       (!opts->on_return || read_brief(opts->on_return, &probe->handlers[1])) && !operation_debugged();
}
#else
bool probe_is_brief(struct probe *probe)
{
	(void)probe;
	return false;
}
#endif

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
