#include "agent/engine/exceptions.h"

#include <unwind.h>

#include "base/util.h"
#include "core/hit/dispatch.h"
#include "core/hit/return_stubs.h"
#include "core/probes/find_named.h"
#include "core/probes/stand_ins.h"
#include "core/unwind/backtrace.h"

static uintptr_t *personality;
static bool expects_watched_calls, has_sought_copy;

/* The accessors here are the agent's own copy of libgcc's. In another unwinder's context they find other words. */
static bool is_libgcc_context(struct _Unwind_Context *context)
{
	return _Unwind_GetRegionStart(context) == (uintptr_t)return_stubs && return_slot_at(_Unwind_GetIP(context));
}

static void leave_call(uintptr_t return_address, uintptr_t sp, void *hit)
{
	hit_left(return_address, sp, hit);
}

static void leave_watched_call(uintptr_t return_address, uintptr_t sp, void *hit)
{
	if (!return_slot_at(return_address))
		hit_left(return_address, sp, hit);
}

/* The calls that it has made end first. */
static void leave_stub(uintptr_t stub, uintptr_t sp)
{
	if (hit_watches_below(sp - 1))
		walk_to_frame(sp, leave_watched_call, NULL);
	hit_left(stub, sp, NULL);
}

/*
 * A stub has its caller's stack pointer. If it also has a personality, LLVM's unwinder takes it for the frame that
 * catches, and aborts. That unwinder comes here in its search first, so the personality goes away in time. Its landings
 * are watched instead.
 */
static _Unwind_Reason_Code cross_stub(int version, _Unwind_Action actions, uint64_t exception_class, void *exception,
				      struct _Unwind_Context *context)
{
	(void)version;
	(void)exception_class;
	(void)exception;
	if (!is_libgcc_context(context))
		STORE(*personality, 0);
	else if (actions & _UA_CLEANUP_PHASE && _Unwind_GetIP(context) % ARCH_STUB_SIZE == ARCH_STUB_RETURN)
		leave_stub(_Unwind_GetIP(context), _Unwind_GetCFA(context));
	return _URC_CONTINUE_UNWIND;
}

void exceptions_watch(uint8_t *tables)
{
	personality = arch_stub_personality(tables);
	STORE(*personality, (uintptr_t)cross_stub);
}

static probe_handler on_landing;

/* Only LLVM's does not tell of the stubs that it crosses. None tells of watched calls. */
static struct unwinder {
	const char *name, *accessor;
	struct stand_in set_pc;
	struct probe *landings;
	uintptr_t (*stack_pointer)(uintptr_t context);
} unwinders[] = {
	{LLVM_UNWINDER, LLVM_UNWINDER ":_Unwind_GetCFA", {LLVM_UNWINDER ":_Unwind_SetIP", .on_entry = on_landing}},
	{"libgcc_s.so.1", "libgcc_s.so.1:_Unwind_GetCFA", {"libgcc_s.so.1:_Unwind_SetIP", .on_entry = on_landing}},
	{"libunwind.so.8", "libunwind.so.8:_Unwind_GetCFA", {"libunwind.so.8:_Unwind_SetIP", .on_entry = on_landing}},
	{NULL, "_Unwind_GetCFA", {"_Unwind_SetIP", .on_entry = on_landing}}, /* a copy that is linked in */
};

/* A personality has chosen a landing pad. The frames below that one are still there, and about to be left. */
static void on_landing(struct probe_hit *hit, void *set_pc)
{
	const struct unwinder *unwinder = (void *)((char *)set_pc - offsetof(struct unwinder, set_pc));

	if (unwinder == unwinders)
		walk_to_frame(unwinder->stack_pointer(hit->arg[0]), leave_call, hit);
	else if (hit_watches_below(UINTPTR_MAX))
		walk_to_frame(unwinder->stack_pointer(hit->arg[0]), leave_watched_call, hit);
}

static bool is_loaded(const char *name)
{
	for (const struct module *module = modules; module; module = module->next)
		if (strcmp(module->name, name) == 0)
			return true;
	return false;
}

static int watch_landings(struct unwinder *unwinder)
{
	struct places places = {0};
	int error;

	if (unwinder->landings && !unwinder->landings->groups)
		stand_ins_detach(&unwinder->landings);
	if (unwinder->landings || (unwinder->name ? !is_loaded(unwinder->name) : has_sought_copy))
		return 0;
	has_sought_copy |= !unwinder->name;
	error = find_named(&unwinder->accessor, 1, &places);
	if (!error) {
		const struct place *place = places.list.data;

		unwinder->stack_pointer = (void *)(place->address - place->inset);
		error = stand_ins_attach(&unwinder->set_pc, 1, &unwinder->landings);
	}
	places_free(&places);
	return error;
}

void exceptions_expect_watched_calls(void)
{
	expects_watched_calls = true;
}

void exceptions_watch_landings(void)
{
	for (size_t i = 0; personality && i < (expects_watched_calls ? COUNT_OF(unwinders) : 1); i++)
		watch_landings(&unwinders[i]);
}

void exceptions_stop(void)
{
	for (size_t i = 0; i < COUNT_OF(unwinders); i++)
		stand_ins_detach(&unwinders[i].landings);
	expects_watched_calls = has_sought_copy = false;
}
