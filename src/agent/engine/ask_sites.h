/* Asks `probe` where the sites are in this process's modules. This also provides core/probes/find_named.h. */
#pragma once

#include "agent/engine/ask.h"
#include "core/probes/find_named.h" /* provided here */

/* An answer, as far as it is not in the modules' facts by now. It lies in the reply. */
struct sites {
	struct reply reply;
	const struct sites_answer *head;
	const struct site_answer *list;
	const struct marker *markers;
	const struct assist *assists;
	struct message questions;
	struct vec modules; /* of struct asked_module, by index */
};

struct asked_module {
	struct module *module;
	uint32_t file;
	bool is_from;
};

/* For the session's targets, in the modules newer than a serial. sites_free() must follow. */
int ask_sites(uint64_t since, struct sites *sites);
int ask_own_sites(const char *name, struct sites *sites); /* for one of the names in messages.h */
void sites_free(struct sites *sites);

/* Lets `probe` work that answer out, while the program goes on. */
void ask_sites_ahead(struct link *link);

struct place place_of(const struct sites *sites, const struct site_answer *site);
struct assist assist_of(const struct sites *sites, const struct site_answer *site, struct assist assist);

/* Has find_named() ask for all these at once when it first needs one. A count of 0 must end that within the operation.
 */
void named_expect(const char *const *targets, size_t count);

/* The system call instructions to watch, in the modules after that serial. It asks only if the last answer had any. */
int ask_system_calls(uint64_t since, struct places *places);
