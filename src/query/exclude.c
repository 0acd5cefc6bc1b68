/* A marker is shown as usdt:PROVIDER:NAME. */
#include "query/exclude.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/source_name.h"
#include "base/util.h"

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

/* A name means every overload, and so does a glob. */
static bool names_function(struct pattern pattern, const char *name)
{
	const char *parameters = name_parameters(name);
	char plain[TARGET_MAX];
	size_t size = parameters ? (size_t)(parameters - name) : strlen(name);

	if (parameters && parameters[-1] == '\\') {
		snprintf(plain, sizeof plain, "%.*s%s", (int)--size, name, parameters);
		name = plain;
	}
	if (name_shortens(pattern.text, name))
		return true;
	size = MIN(size, sizeof plain - 1);
	memmove(plain, name, size);
	plain[size] = 0;
	return pattern.is_glob && glob_means(pattern.text, plain, OMITS_OUTER_SCOPES);
}

bool target_excludes(const struct target *target, const struct probe_site *site)
{
	char shown[TARGET_MAX];

	if (target->module.text && !pattern_matches_module(target->module, site->module, site->path))
		return false;
	if (!target->name.text)
		return target->address + target->offset == site->module_address;
	if (target->line) {
		snprintf(shown, sizeof shown, "%s:%u", target->name.text, target->line);
		return strcmp(shown, site->name) == 0;
	}
	if (!target->provider.text && !target->offset)
		return names_function(target->name, site->name);
	snprintf(shown, sizeof shown, "%s", site->name);
	return target->offset ? names_offset(target, shown) : names_marker(target, shown);
}

bool is_excluded(const struct options *options, const struct probe_site *site)
{
	VEC_EACH(&options->excludes, const struct target, target)
		if (target_excludes(target, site))
			return true;
	return false;
}
