/* The agent's handlers are its own, so none is analysed or copied. Whoever makes a probe says which path they take. */
#include "core/patch/inline_handler.h" /* provided here */
#include "core/probes/classify.h"      /* provided here */

void probe_classify(struct probe *probe)
{
	if (!probe->entry_path)
		probe->entry_path = probe->return_path = probe->after_path = PATH_FULL;
}

struct hit_routines inline_handlers(const struct hook *hook, struct hit_routines shared)
{
	(void)hook;
	return shared;
}

void inline_handlers_avoid(const struct site *site)
{
	(void)site;
}
