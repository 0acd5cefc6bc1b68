/* What a full handler can ask about its hit, and change. Calling any of these is what makes a handler full. */
#include "core/hit/site_table.h"
#include "core/probes/hooks.h"

#define FLOAT_ARGS 8
#define WINDOW_MAX COUNT_OF(((struct detour_layout *)NULL)->inner)

static struct frame *frame_of(const struct probe_hit *hit)
{
	return (struct frame *)hit;
}

int probe_hit_site(const struct probe_hit *hit, struct probe_site *site)
{
	return hook_describe((const struct hook *)frame_of(hit)->state.hook, site);
}

/* A handler calls only the first libc, so another's errno needs no saving. */
static int *errno_of(const struct probe_hit *hit)
{
	const struct module *module = ((const struct hook *)frame_of(hit)->state.hook)->group->module;

	return module && module->errno_offset ? (int *)(arch_thread_pointer() + module->errno_offset)
					      : &frame_of(hit)->state.saved_errno;
}

int probe_errno(const struct probe_hit *hit)
{
	return *errno_of(hit);
}

void probe_set_errno(struct probe_hit *hit, int value)
{
	*errno_of(hit) = value;
}

double probe_float_arg(const struct probe_hit *hit, unsigned n, size_t size)
{
	return n < FLOAT_ARGS ? arch_get_float(frame_of(hit), n, size) : __builtin_nan("");
}

void probe_set_float_arg(struct probe_hit *hit, unsigned n, size_t size, double value)
{
	if (n < FLOAT_ARGS)
		arch_set_float(frame_of(hit), n, size, value);
}

double probe_float_retval(const struct probe_hit *hit, size_t size)
{
	return arch_get_float(frame_of(hit), 0, size);
}

void probe_set_float_retval(struct probe_hit *hit, size_t size, double value)
{
	arch_set_float(frame_of(hit), 0, size, value);
}

int probe_register(const char *name)
{
	int reg;

	probe_mute();
	reg = name ? arch_register_number(name) : -1;
	probe_unmute();
	return reg < 0 ? fail(ENOENT, "%.40s: no such register on " ARCH_NAME, name ? name : "NULL") : reg;
}

/* Copies between `value` and the register's low bytes. */
static int transfer(struct frame *frame, int reg, void *value, size_t size, bool write)
{
	size_t whole = 0;
	char *place;

	if (!value)
		return fail(EINVAL, "the place for the register's value is NULL");
	probe_mute();
	place = marker_register(frame, arch_register(frame, reg, &whole));
	if (place && size <= whole)
		memcpy(write ? place : value, write ? value : place, size);
	probe_unmute();
	if (!place)
		return fail(ENOENT, "register %d does not exist here, or holds nothing", reg);
	return size <= whole ? 0 : fail(EINVAL, "register %d has only %zu bytes", reg, whole);
}

int probe_get_register(const struct probe_hit *hit, int reg, void *value, size_t size)
{
	return transfer(frame_of(hit), reg, value, size, false);
}

/* An instruction under another's patch can run only in that one's detour. */
static uintptr_t runnable(uintptr_t pc)
{
	for (size_t back = 1; back <= WINDOW_MAX; back++) {
		const struct site *site = site_find(pc - back);
		const struct detour *detour = site && LOAD(site->hot.method) ? LOAD(site->current) : NULL;

		if (detour && detour->layout.inner[back - 1])
			return detour->code + detour->layout.body + detour->layout.inner[back - 1] - 1;
	}
	return pc;
}

int probe_set_register(struct probe_hit *hit, int reg, const void *value, size_t size)
{
	struct frame *frame = frame_of(hit);
	int error =
		reg < REGISTER_FIRST && arch_has_shadow_stack()
			? fail(ENOTSUP, "cannot set the pc or the stack pointer: a hardware shadow stack is enabled")
			: transfer(frame, reg, (void *)value, size, true);

	if (!error && reg == REGISTER_PC) {
		frame->pc = runnable(frame->pc);
		frame->state.moved = true;
	}
	frame->state.sp_set |= !error && reg == REGISTER_SP;
	return error;
}

int probe_resume_at(struct probe_hit *hit, const void *pc)
{
	return pc ? probe_set_register(hit, REGISTER_PC, &pc, sizeof pc) : fail(EINVAL, "the pc to resume at is NULL");
}

void probe_decline_return(struct probe_hit *hit)
{
	frame_of(hit)->state.declined = true;
}
