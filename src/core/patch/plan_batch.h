/* Brings the text of a batch of sites in line with what their hooks want. */
#pragma once

#include "core/patch/build_detour.h"

struct patch_request {
	const struct vec *sites; /* of struct site *, in any order */

	/*
	 * Told of each site that cannot be as its hooks want, before any text is written. It may unlink the hooks that
	 * are to blame. A nonzero result ends the request.
	 */
	int (*refused)(struct site *site, struct refusal refusal, void *context);
	void *context;
};

/* Writes all or nothing. Returns -EAGAIN, with nothing written, if SIGTRAP must be taken over first. */
int patch_sites(const struct patch_request *request);

/* Tries again to restore the sites on which another tool's patch lay when their last probe went. */
void patch_leftovers(void);

/* How a site would be patched if `probe` were armed: its method, or why it cannot be. `code` may be NULL. */
struct build patch_preview(struct site *site, const struct probe *probe, size_t batch_size, struct site_code *code);
