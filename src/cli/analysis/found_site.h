/* A match of one of a session's targets. */
#pragma once

#include "base/target_syntax.h"
#include "core/resolve/match.h"
#include "source/source_scope.h"

/* The function or line of the source that a site is a copy of. All of its copies in a module make one row. */
struct site_row {
	uint64_t identity; /* 0 for a site that is a row by itself */
	uintptr_t address;
	const char *name;	   /* a function's */
	const struct target *line; /* or NULL */
	const char *doubt;	   /* why this site's count may be wrong, or NULL */
	bool has_entry;		   /* the function itself is at `address` */
};

struct found_site {
	struct match match;
	uint32_t function; /* in the catalog; or which of the names it is */
	uint16_t spec;
	uint32_t question;   /* in the catalog, or 0 */
	bool needs_return;   /* for its filter */
	uint8_t kind;	     /* enum site_kind */
	bool skips_loop;     /* as in struct hook */
	uint32_t frame_size; /* as in struct site_answer */
	enum site_role role;
	bool is_clone;	     /* an entry whose arguments the compiler has rearranged */
	bool is_named_late;  /* see late_names.h */
	uint64_t die_offset; /* of its subprogram or inlined subroutine; 0 if that has not been looked up */
	struct site_row row;
};

/* The function whose inlined copy starts there, or NULL. */
static inline const char *site_inlined_name(const struct found_site *site)
{
	return site->role == ROLE_INLINED_ENTRY ? site->row.name : NULL;
}

static inline bool site_lacks_return(const struct found_site *site)
{
	return site->row.line || site->role == ROLE_INLINED_ENTRY;
}
