/* Brings the text of a batch of sites in line with what their hooks want. */
#pragma once

#include "core/site.h"

/* Sites that hold a breakpoint now. */
extern size_t trap_site_count;

struct patch_request {
	const struct vec *sites; /* of struct site *, in any order */

	/*
	 * Told of each site that cannot be as its hooks want, before any text is written. It may unlink the hooks that
	 * are to blame. A nonzero result ends the request.
	 */
	int (*refused)(struct site *site, int error, const char *why, void *context);
	void *context;
};

/* Writes all or nothing. Returns -EAGAIN, with nothing written, if traps_start() must come first. */
int patch_sites(const struct patch_request *request);

/* How a site would be patched if `probe` were armed: enum probe_method, or a negative errno and why. */
int patch_preview(struct site *site, const struct probe *probe, size_t batch_size, const char **why);

/* For a patch that is gone with its code. */
void patch_forget(struct site *site);

/*
 * In unload.c. Whether our patches in a module are still there, as they are not once it was unloaded and loaded again.
 */
bool patches_present(const struct module *module);

/* For a module that is gone. */
void patches_forget(const struct module *module);
