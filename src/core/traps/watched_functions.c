#include "core/traps/watched_functions.h"

#include <spawn.h>
#include <ucontext.h>

#include "base/libc_interface.h"
#include "core/hit/hazards.h"
#include "core/hit/thread_storage.h"
#include "core/traps/signal_masks.h"

/*
 * The functions for contexts must see their real caller, and give the kernel a context's own mask. So SIGTRAP is taken
 * out of that in place, and noted in the set's last word, which the kernel never uses. The note holds for as long as
 * the rest of the mask stays as it is.
 */
#define NOTE_WORD (sizeof(sigset_t) / sizeof(uint64_t) - 1)
#define NOTE UINT64_C(0x9e3779b97f4a7c15)

static uint64_t *mask_in_argument(const struct probe_hit *hit, unsigned n)
{
	ucontext_t *context = (ucontext_t *)probe_arg(hit, n);

	return context && !masks_cover_contexts() ? set_bits(&context->uc_sigmask) : NULL;
}

static void before_getcontext(struct probe_hit *hit, void *data)
{
	uint64_t *mask = mask_in_argument(hit, 0), now = 0;

	(void)data;
	if (!mask)
		return;
	if (trap_is_blocked()) {
		set_signal_mask(SIG_BLOCK, NULL, &now);
		hazard_note(HAZARD_CONTEXT_MASK);
	}
	mask[NOTE_WORD] = trap_is_blocked() ? now ^ NOTE : 0;
}

static void take_mask(uint64_t *mask)
{
	if (!mask)
		return;
	if (*mask & TRAP) {
		*mask &= ~TRAP;
		mask[NOTE_WORD] = *mask ^ NOTE;
	}
	trap_set_blocked(mask[NOTE_WORD] == (*mask ^ NOTE));
}

static void before_setcontext(struct probe_hit *hit, void *data)
{
	(void)data;
	take_mask(mask_in_argument(hit, 0));
}

static void before_swapcontext(struct probe_hit *hit, void *data)
{
	before_getcontext(hit, data);
	take_mask(mask_in_argument(hit, 1));
}

/* libc's functions for reading the attributes may be probed, or hold a trap. */
static void before_spawn(struct probe_hit *hit, void *data)
{
	const posix_spawnattr_t *attributes = (const posix_spawnattr_t *)probe_arg(hit, 3);

	(void)data;
	this_thread.spawn_resets_trap = attributes && attributes->__flags & POSIX_SPAWN_SETSIGDEF &&
					*set_bits(&attributes->SPAWN_DEFAULTS) & TRAP;
}

const struct stand_in watched_functions[WATCHED_FUNCTIONS] = {
	{"?libc.so.6:getcontext", .on_entry = before_getcontext},
	{"?libc.so.6:setcontext", .on_entry = before_setcontext},
	{"?libc.so.6:swapcontext", .on_entry = before_swapcontext},
	{"?libc.so.6:posix_spawn", .on_entry = before_spawn},
	{"?libc.so.6:posix_spawnp", .on_entry = before_spawn},
	{"?libc.so.6:pidfd_spawn", .on_entry = before_spawn},
	{"?libc.so.6:pidfd_spawnp", .on_entry = before_spawn},
};
