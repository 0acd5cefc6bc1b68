#include "core/patch/inline_handler.h"

#include "core/hit/dispatch.h"
#include "core/hit/site_table.h"
#include "core/patch/site.h"
#include "core/patch/write_text.h"
#include "core/process/error.h"
#include "core/process/snapshot.h"

/* A copy would run past a probe, so the code is taken to end at the first. */
static size_t bytes_before_probe(uintptr_t address)
{
	size_t size = 0;

	while (size < INLINE_MAX && !(site_find(address + size) && site_find(address + size)->hooks))
		size++;
	return size;
}

/*
 * A copy outlives the probe, so it is made only of code whose address can never mean other code. A library's handler is
 * cheap to call anyway, since it lies near ours.
 */
static size_t read_lasting_code(probe_handler *handler, uint8_t bytes[INLINE_MAX])
{
	const struct module *module = module_at((uintptr_t)handler);

	if (!module || !(module->is_main || handler == no_handler))
		return 0;
	return read_module_code(module, (uintptr_t)handler, bytes, bytes_before_probe((uintptr_t)handler));
}

/* Failing here is no error of the caller's, so the message of its last one stays. */
static bool write_copy(const struct inlining *inlining)
{
	char message[MESSAGE_SIZE];
	struct edits edits = {0};
	bool done;

	memcpy(message, probe_last_error(), sizeof message);
	done = edits_add(&edits, inlining->copy_at, inlining->bytes, inlining->size) && edits_apply(&edits) == 0;
	if (!done)
		fail(0, "%s", message);
	edits_free(&edits);
	return done;
}

/* A debugger's breakpoints would miss the copy. If anything fails, the shared routine serves. */
static hit_routine *with_handler(hit_routine *shared, probe_handler *handler)
{
	uint8_t bytes[INLINE_MAX];
	struct code_view code = {bytes, read_lasting_code(handler, bytes), (uintptr_t)handler};
	struct inlining inlining;

	return ARCH_INLINES && arch_inline(shared, code, &inlining) && !snapshot_is_debugged() && write_copy(&inlining)
		       ? inlining.routine
		       : shared;
}

void inline_handlers_avoid(const struct site *site)
{
	if (ARCH_INLINES)
		arch_stop_inlining(site->hot.address);
}

struct hit_routines inline_handlers(const struct hook *hook, struct hit_routines shared)
{
	struct probe *probe = hook->group->probe;

	if (probe->own_instead_of != shared.enter) {
		probe->own_instead_of = shared.enter;
		probe->own.enter = with_handler(shared.enter, hook->hot.on_entry);
		probe->own.leave = with_handler(shared.leave, hook->hot.on_return);
	}
	return probe->own;
}
