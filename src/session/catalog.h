/*
 * What a session's targets have matched, in all of its processes. It is in `probe`'s own memory. One thread at a time
 * may change it, while others read: an entry is whole before it is counted, and a string is never freed.
 */
#pragma once

#include <probe.h>

#include "base/hash_map.h"
#include "language/column.h"
#include "query/options.h"

struct listed_function {
	uint64_t address;
	const char *module, *name;	/* reports get the name and the aliases through catalog_named() */
	const char *aliases;		/* its other names, a line for each; or NULL */
	const char *reason;		/* why it was skipped somewhere, or NULL */
	const char *doubt;		/* why its numbers may be wrong, or NULL */
	const char *doubt_if_called;	/* one that means nothing otherwise, or NULL */
	const char *entry_only;		/* why its returns are not shown, or NULL */
	const char *displaced, *detour; /* for list --code: a line for each instruction; or NULL */
	const char *prototype, *file;	/* for list, or NULL */
	const char *names;		/* for list: what an expression can name there, a line for each; or NULL */
	const char *no_returns;		/* for list: why it can have no return probe, or NULL */
	unsigned line;
	enum { RETURNS_UNKNOWN, RETURNS_BY_STUB, RETURNS_AT_EXITS } returns; /* for list and --under */
	uint16_t spec; /* when targets overlap, the first has the function */
	uint8_t method;
	bool has_other_errno;	/* a copy of it uses the errno of a second libc, which is not read */
	bool passes_by_pointer; /* as in struct match */
	bool is_beside_ocaml;	/* whose exceptions leave calls unseen */
	bool was_called;	/* as far as a table or a trace has seen */
	bool exact;		/* a target named it, so it is shown even if it was never called */
};

struct target_state {
	bool matched;
	bool has_site;	    /* that was not refused */
	bool is_partial;    /* some of its matches were left out */
	bool has_met_names; /* it was looked for in a program that is not stripped */
	const char *fault;  /* says so, or why it has not matched */
};

struct catalog {
	const struct options *options;
	struct listed_function *functions;
	uint32_t function_count;
	struct target_state *targets;
	struct compiled *questions; /* from 1 */
	uint32_t question_count;
	const char *refusal; /* the first that would have been an error at the start of the command itself; or NULL */
	bool has_from_module, has_go_sites;
	struct hash_map indexes, strings, question_indexes;
	void (*write_name)(uint32_t function); /* of one that has catalog_no_name; any thread may call it */
};

/* The name of a function that gets its own only if it is shown. */
extern const char catalog_no_name[];

bool catalog_start(struct catalog *catalog, const struct options *options);

/*
 * Enters a match of a target. `build` tells builds of one file apart. Returns the function's index, or -1 if it is
 * excluded, another target has it, or there is no room.
 */
int catalog_admit(struct catalog *catalog, size_t spec, const struct probe_site *site, uint64_t build);

/* A function, with its name and aliases. */
const struct listed_function *catalog_named(const struct catalog *catalog, uint32_t function);

/* Its aliases come first. */
void catalog_note_name(struct catalog *catalog, uint32_t function, const char *name);

/* Notes how a function was patched, or why it was not. */
void catalog_note(struct catalog *catalog, uint32_t function, enum probe_method method, const char *reason);

/* `doubt` is a string constant, or NULL. The first stands. */
void catalog_note_doubt(struct catalog *catalog, uint32_t function, const char *doubt);

/* `why` is a string constant. */
void catalog_note_entry_only(struct catalog *catalog, uint32_t function, const char *why);

/* The first that are noted stand. */
void catalog_note_aliases(struct catalog *catalog, uint32_t function, const char *lines);

/* Note why a target has not matched, or not all that it means. */
void catalog_note_fault(struct catalog *catalog, size_t spec, const char *why);
void catalog_note_partial(struct catalog *catalog, size_t spec, const char *why);

/* Whether any target has matched so far, and those of --under and --until. True for a subcommand that takes none. */
bool catalog_matched(const struct catalog *catalog);

/* Whether a refusal has left nothing to report on, as when a filter misspells a name of a child or of a plug-in. */
bool catalog_is_refused(const struct catalog *catalog);

/* A lasting copy, shared by equal strings. */
const char *catalog_string(struct catalog *catalog, const char *text);

/* Returns NULL for 0, and past the last. */
const struct compiled *catalog_question(const struct catalog *catalog, uint32_t index);

/* Returns the index of a lasting copy, shared by equal questions; or 0 if there is no room. */
uint32_t catalog_add_question(struct catalog *catalog, const struct compiled *compiled);
