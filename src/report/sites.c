#include "report/sites.h"

#include <stdio.h>
#include <stdlib.h>

/* A marker is shown as usdt:PROVIDER:NAME. */
static bool names_marker(const struct target *target, char *shown)
{
	char *name = strrchr(shown, ':');

	if (!starts_with(shown, "usdt:") || name < shown + strlen("usdt:"))
		return false;
	*name++ = 0;
	return pattern_matches(target->provider, shown + strlen("usdt:")) && pattern_matches(target->name, name);
}

static bool names_offset(const struct target *target, char *shown)
{
	char *plus = strrchr(shown, '+');

	if (!plus || strtoull(plus + 1, NULL, 16) != target->offset)
		return false;
	*plus = 0;
	return pattern_matches(target->name, shown);
}

static bool excludes(const struct target *target, const struct probe_site *site)
{
	char shown[STRING_SIZE];

	if (target->module.text && !pattern_matches_module(target->module, site->module, site->path))
		return false;
	if (!target->name.text)
		return target->address + target->offset == site->module_address;
	if (!target->provider.text && !target->offset)
		return pattern_matches(target->name, site->name);
	snprintf(shown, sizeof shown, "%s", site->name);
	return target->offset ? names_offset(target, shown) : names_marker(target, shown);
}

int sites_admit(struct session *session, const struct options *options, size_t spec, const struct probe_site *site)
{
	int function;

	STORE(session->shared->targets[spec].matched, true);
	VEC_EACH(&options->excludes, const struct target, target)
		if (excludes(target, site))
			return -1;
	function = session_function(session, site);
	session->shared->targets[spec].crowded |= function < 0;
	if (function < 0)
		sites_note_fault(
			session, spec,
			"some matches were left out: a session holds at most 262,144 functions, with 32 MB of names");
	else if (!target_is_glob(&VEC_AT(&options->specs, struct spec, spec)->target))
		session->shared->functions[function].exact = true;
	return function;
}

void sites_note(struct session *session, const struct probe_site *site)
{
	struct shared_function *function = &session->shared->functions[site->counter];

	if (!site->reason)
		function->method = site->method;
	else if (!function->reason)
		function->reason = session_add_string(session, site->reason, strlen(site->reason));
}

/*
 * Each of a build's thousands of processes may come here, so a new reason replaces the old only while there is much
 * room.
 */
void sites_note_fault(struct session *session, size_t spec, const char *why)
{
	uint32_t *fault = &session->shared->targets[spec].fault;
	char before[STRING_SIZE];

	if (!*fault || (strcmp(session_string(session, *fault, before), why) != 0 &&
			session->shared->names_used < NAMES_BYTES / 8))
		STORE(*fault, session_add_string(session, why, strlen(why)));
}
