#include "core/probes/classify.h"

#include <sys/mman.h>

#include "base/syscalls.h"
#include "core/hit/site_table.h"
#include "core/hit/thread_storage.h"
#include "core/patch/site.h"
#include "core/process/error.h"
#include "core/process/snapshot.h"

/* How far a saved address of errno is looked for. */
#define DATA_WORDS_SEARCHED 4
#define GLOBALS_SEARCHED (256 << 10)

/* Code outside modules may change, libc's may touch errno, ours reads the full frame, and a replacement is anything. */
static size_t read_light_code(uintptr_t address, uint8_t *bytes, size_t size)
{
	const struct module *module = module_at(address);
	const struct site *site = site_find(address);

	if (!module || module_is_system(module) || starts_with(module->name, "libprobe.so"))
		return 0;
	for (const struct hook *hook = site ? site->hooks : NULL; hook; hook = hook->next)
		if (hook->group->probe->replaces)
			return 0;
	return read_module_code(module, address, bytes, size);
}

__attribute__((no_sanitize("address", "thread"))) static bool holds_errno_address(uintptr_t start, uintptr_t end)
{
	const int *wanted = thread_errno();

	for (uintptr_t at = align_up(start, sizeof wanted); at + sizeof wanted <= end; at += sizeof wanted)
		if (*(const int *const volatile *)at == wanted)
			return true;
	return false;
}

static bool data_leads_to_errno(const void *data)
{
	uintptr_t start = (uintptr_t)data,
		  end = MIN(start + DATA_WORDS_SEARCHED * sizeof data, (start | (PAGE_MIN - 1)) + 1);

	return data == thread_errno() || (is_readable(start) && holds_errno_address(start, end));
}

static bool globals_lead_to_errno(const struct module *module)
{
	for (size_t i = 0; module && i < module->header_count; i++) {
		const Elf64_Phdr *segment = &module->headers[i];
		uintptr_t at = module->bias + segment->p_vaddr, end = at + MIN(segment->p_memsz, GLOBALS_SEARCHED);
		const struct mapping *mapping;

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
			continue;
		for (; at < end && (mapping = maps_find(snapshot_maps(), at)); at = mapping->end)
			if (mapping->protection & PROT_WRITE && holds_errno_address(at, MIN(end, mapping->end)))
				return true;
	}
	return false;
}

/* Only the full path puts errno back, which a handler that has its address reaches with no call of libc. */
static uint8_t path_for(struct probe *probe, probe_handler *handler)
{
	int path = handler ? arch_classify_handler(handler, read_light_code) : PATH_MINIMAL;

	if (!handler || path == PATH_FULL)
		return path;
	probe->holds_errno = probe->holds_errno || data_leads_to_errno(probe->opts.data) ||
			     globals_lead_to_errno(module_at((uintptr_t)handler));
	return probe->holds_errno ? PATH_FULL : path;
}

void probe_classify(struct probe *probe)
{
	STORE(probe->entry_path, path_for(probe, probe->opts.on_entry));
	STORE(probe->return_path, path_for(probe, probe->opts.on_return));
	STORE(probe->after_path, path_for(probe, probe->opts.on_after));
}

struct callbacks {
	uintptr_t at[7];
};

static struct callbacks callbacks_of(const struct probe *probe)
{
	const struct probe_opts *opts = &probe->opts;

	return (struct callbacks){{(uintptr_t)opts->on_entry, (uintptr_t)opts->on_return, (uintptr_t)opts->on_after,
				   (uintptr_t)opts->on_match, (uintptr_t)opts->on_site,
				   (uintptr_t)opts->thread_counters, (uintptr_t)probe->replacement.function}};
}

static int check_registers(const struct probe_opts *opts)
{
	probe_handler *const handlers[] = {opts->on_entry, opts->on_return, opts->on_after};

	for (size_t i = 0; i < COUNT_OF(handlers); i++) {
		const char *unsaved = handlers[i] ? arch_unsaved_registers(handlers[i], read_light_code) : NULL;

		if (unsaved)
			return fail(ENOTSUP, "the handler at %p uses %s, which a hit does not save",
				    (void *)handlers[i], unsaved);
	}
	return 0;
}

/* Generated code may be made executable later, so only a module's data is refused. */
int probe_check_callbacks(const struct probe *probe)
{
	struct callbacks callbacks = callbacks_of(probe);

	for (size_t i = 0; i < COUNT_OF(callbacks.at); i++) {
		const struct module *module = module_at(callbacks.at[i]);
		const struct mapping *mapping = module && !module_segment(module, callbacks.at[i], PF_X)
							? maps_find(snapshot_maps(), callbacks.at[i])
							: NULL;

		if (mapping && !(mapping->protection & PROT_EXEC))
			return fail(EFAULT, "the handler or replacement at %p is data, not code",
				    (void *)callbacks.at[i]);
	}
	return check_registers(&probe->opts);
}

bool probe_runs_code_of(const struct probe *probe, const struct module *module)
{
	struct callbacks callbacks = callbacks_of(probe);

	for (size_t i = 0; i < COUNT_OF(callbacks.at); i++)
		if (module_holds(module, callbacks.at[i]))
			return true;
	return false;
}
