#include "core/probes/dlopen_watch.h"

#include "core/probes/stand_ins.h"
#include "core/process/operation.h"

static struct probe *loader_probe;
static void (*on_load)(void);

static int (*loader_catch_exception)(void *exception, void (*work)(void *), void *argument);

/*
 * The loader runs each dlopen()'s constructors through this function, with no exception to catch into. A handler in its
 * place would miss a dlopen() by a muted thread, or by another handler.
 */
static int catch_exception(void *exception, void (*work)(void *), void *argument)
{
	if (!exception && !operation_running())
		on_load();
	return loader_catch_exception(exception, work, argument);
}

static void (*loader_debug_state)(void);

static void debug_state(void)
{
	if (!operation_running())
		on_load();
	loader_debug_state();
}

int dlopen_watch_start_as_debugger(const char *target, void (*loaded)(void))
{
	static struct stand_in function = {NULL, {(void *)debug_state, (void **)&loader_debug_state}};

	function.target = target;
	on_load = loaded;
	return stand_ins_attach(&function, 1, &loader_probe);
}

int dlopen_watch_start(void (*loaded)(void))
{
	static const struct stand_in function = {"_dl_catch_exception",
						 {(void *)catch_exception, (void **)&loader_catch_exception}};

	on_load = loaded;
	return stand_ins_attach(&function, 1, &loader_probe);
}

void dlopen_watch_stop(void)
{
	stand_ins_detach(&loader_probe);
}
