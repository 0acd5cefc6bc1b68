/* What a search for sites in one process has found. */
#pragma once

#include "base/vec.h"
#include "query/complaint.h"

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
