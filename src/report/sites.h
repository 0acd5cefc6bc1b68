/* Enters the sites that targets match into a session: for the shim, and for `probe list` on a file. */
#pragma once

#include "report/session.h"

/* The index of the site's function, or -1 if it is excluded or there is no room. */
int sites_admit(struct session *session, const struct options *options, size_t spec, const struct probe_site *site);

/* Notes how an admitted site was patched, or why it was not. */
void sites_note(struct session *session, const struct probe_site *site);

/* Notes why a target has not matched. */
void sites_note_fault(struct session *session, size_t spec, const char *why);
