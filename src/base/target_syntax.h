/* The grammar of targets, for the API, the shim and the command alike. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TARGET_MAX 4096

/* A glob for fnmatch(), or a plain string with its backslashes resolved. */
struct pattern {
	const char *text;
	bool is_glob;
};

struct target {
	const char *text;	 /* as given */
	struct pattern module;	 /* its text is NULL if there is none */
	struct pattern provider; /* of a USDT marker, or NULL */
	struct pattern name;	 /* NULL for an address; the file for a line */
	const char *version;
	uint64_t address;
	uint64_t offset;
	unsigned line; /* of source, or 0 */
	char *storage;
};

/* Why a target is wrong, and where. */
struct target_fault {
	const char *why;
	size_t at;
};

/* Returns 0, -ENOMEM, or -EINVAL with the fault. */
int target_parse(const char *text, struct target *target, struct target_fault *fault);
void target_free(struct target *target);

bool pattern_matches(struct pattern pattern, const char *text);

/* Whether a target that matches what cannot be probed skips it, rather than fails. */
static inline bool target_is_glob(const struct target *target)
{
	return target->name.is_glob || target->module.is_glob || target->provider.is_glob;
}

/* Matches a module by path, soname, file name, or either of those without ".so" and its version. */
bool pattern_matches_module(struct pattern pattern, const char *name, const char *path);

/* The list ends in NULL. */
bool matches_any_glob(const char *name, const char *const *globs);
