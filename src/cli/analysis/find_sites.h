/* Resolves a session's targets, or the names of functions that the agent stands in for, in one process's modules. */
#pragma once

#include "cli/processes/process_modules.h"
#include "query/complaint.h"
#include "session/catalog.h"

struct findings {
	struct vec sites;   /* of struct found_site; those of targets by address */
	struct vec bound;   /* a byte for each target: it names an export of the first modules, so later ones do not
			       matter */
	struct vec assists; /* of struct found_assist. The `function` of such a site is its index here */
	uint8_t exit_need;  /* of the process; the caller sets it */
	bool has_returns, names_code, watch_loader;
	bool lacks_names;	    /* as in struct sites_answer */
	char fatal[COMPLAINT_SIZE]; /* what ends the session, if this is the start of its first program */
};

/* With `bound` NULL, this is a program's start. Notes what it finds in the catalog, unless an IFUNC's choice is
 * unknown. */
bool find_sites(struct catalog *catalog, struct process_modules *process, const uint8_t *bound,
		struct findings *findings);

bool find_named_sites(struct process_modules *process, struct message *names, size_t count, struct findings *findings);
