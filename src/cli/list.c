#include "cli/list.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/analysis/listing.h"
#include "cli/analysis/source_sites.h"
#include "cli/common/check_program.h"
#include "cli/serve/reports.h"
#include "cli/serve/results.h"
#include "cli/serve/session.h"
#include "core/api/by_target.h"
#include "core/api/transaction.h"
#include "core/modules/file_module.h"
#include "core/probes/hooks.h"
#include "core/resolve/resolve.h"

/* What DWARF makes of one target. */
struct source_listing {
	size_t spec;
	struct vec sites; /* of struct found_site */
	bool is_by_source;
};

static uint64_t build_of(const char *module)
{
	return hash_bytes(HASH_SEED, module, strlen(module));
}

static int on_match(struct probe_site *site, void *spec)
{
	int function = catalog_admit(&session.catalog, *(size_t *)spec, site, build_of(site->module));
	struct found_site found = {.function = function};

	if (function >= 0 && !starts_with(site->name, "usdt:") &&
	    !match_address((uintptr_t)site->address, &found.match)) {
		note_site_source(&session.catalog, &found);
		note_site_returns(&session.catalog, &found, EXITS_UNWANTED);
	}
	site->counter = function;
	return function >= 0;
}

static void on_site(const struct probe_site *site, void *spec)
{
	(void)spec;
	catalog_note(&session.catalog, site->counter, site->method, site->reason);
}

static void note_code(const struct probe *probe)
{
	EACH_GROUP(probe, group) {
		EACH_HOOK_OF_GROUP(group, hook) {
			struct site_code code = {0};

			if (group->assists || hook->reason)
				continue;
			hook_code(hook, &code);
			note_site_code(&session.catalog, hook->counter, &code);
		}
	}
}

static int find_copies(struct source_listing *listing)
{
	const struct target *target = &VEC_AT(&session.options->specs, struct spec, listing->spec)->target;
	int error = resolve_by_source(target, 0, &listing->sites, &(bool){false});

	listing->is_by_source = target->line;
	VEC_EACH(&listing->sites, const struct found_site, site)
		listing->is_by_source |= site->row.identity != 0;
	if (error || !listing->is_by_source)
		return error;
	VEC_EACH(&listing->sites, struct found_site, site) {
		site->spec = listing->spec;
		site->function = admit_site(&session.catalog, site, build_of(site->match.module->name));
		if ((int)site->function < 0)
			continue;
		catalog_note_doubt(&session.catalog, site->function, site->row.doubt);
		note_site_source(&session.catalog, site);
		note_site_returns(&session.catalog, site, EXITS_UNWANTED);
	}
	if (!listing->sites.size) {
		fail_no_source_match(target, true);
		catalog_note_fault(&session.catalog, listing->spec, probe_last_error());
	}
	return 0;
}

static int on_copy_match(struct probe_site *site, void *copy)
{
	site->counter = ((const struct found_site *)copy)->function;
	return true;
}

/* A row shows a trap if any of its copies needs one. */
static void on_copy(const struct probe_site *site, void *copy)
{
	if (session.catalog.functions[site->counter].method != PROBE_METHOD_TRAP)
		on_site(site, copy);
}

static void plan_copy(struct found_site *copy, uint64_t flags)
{
	struct probe_opts opts =
		PROBE_OPTS(.address = (void *)(copy->match.address - copy->match.inset), .flags = flags, .data = copy,
			   .on_match = on_copy_match, .on_site = on_copy);
	const char *why = copy->match.refusal.why;
	uint8_t method = session.catalog.functions[copy->function].method;
	struct probe *probe = NULL;

	if (why || probe_create(&(struct attach_request){.opts = opts, .out = &probe}))
		catalog_note(&session.catalog, copy->function, method, why ? why : probe_last_error());
	else if (session.options->code)
		note_code(probe);
}

/* Leaves *is_done false for a target that the symbols say all about. */
static bool list_copies(size_t spec, uint64_t flags, bool *is_done)
{
	struct source_listing listing = {spec};
	bool good = !find_copies(&listing) || complain("%s", probe_last_error());

	*is_done = listing.is_by_source;
	VEC_EACH(&listing.sites, struct found_site, site)
		if (good && listing.is_by_source && (int)site->function >= 0)
			plan_copy(site, flags);
	vec_free(&listing.sites);
	return good;
}

static bool is_known(const struct target *target)
{
	for (const struct module *module = modules; module; module = module->next)
		if (target_covers(target, module))
			return true;
	return false;
}

static bool is_file(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* A bare name is a file here, a program on the PATH, or a library beside libc. */
static bool find_file(const char *name, char path[PATH_MAX])
{
	const char *libc = module_libc() ? module_libc()->path : "";

	snprintf(path, PATH_MAX, "%s", name);
	if (strchr(name, '/') || is_file(path) || search_path(name, path) == 0)
		return true;
	for (int version = -1; version < 100; version++) {
		snprintf(path, PATH_MAX, version < 0 ? "%.*s%s" : "%.*s%s.so.%d", (int)(file_name(libc) - libc), libc,
			 name, version);
		if (is_file(path))
			return true;
	}
	return false;
}

static bool list_target(size_t *index)
{
	const struct spec *spec = VEC_AT(&session.options->specs, struct spec, *index);
	struct probe_opts opts = PROBE_OPTS(.data = index, .on_match = on_match, .on_site = on_site);
	const struct target *target = &spec->target;
	char path[PATH_MAX];
	struct module *module;
	struct probe *probe;
	bool is_done = false;
	int error;

	if (!target->module.text || target->module.is_glob)
		return complain("%s: name a file, as in /usr/bin/grep:'*', or give -- COMMAND or -p PID", spec->text);
	if (!is_known(target) && !find_file(target->module.text, path))
		return complain("%s: no such file, program or library", target->module.text);
	if (!is_known(target) && module_add_file(path, &module))
		return complain("%s", probe_last_error());
	opts.flags = PROBE_DISABLED | (session.options->trap ? PROBE_FORCE_TRAP : 0);
	if (!target_is_glob(target) && !list_copies(*index, opts.flags, &is_done))
		return false;
	if (is_done)
		return true;
	error = probe_create(&(struct attach_request){.target = spec->text, .opts = opts, .out = &probe});
	if (error == -ENOENT)
		catalog_note_fault(&session.catalog, *index, probe_last_error());
	if (!error && session.options->code)
		note_code(probe);
	return !error || error == -ENOENT || complain("%s", probe_last_error());
}

/* In one operation, which reads the address space once. Returns 1 after a complaint. */
static int list_all(void *unused)
{
	static size_t index;

	(void)unused;
	for (; index < options_spec_count(session.options); index++)
		if (!list_target(&index))
			return 1;
	return 0;
}

bool run_list(const struct options *options, int *status)
{
	int result;

	if (!session_start(options, 0) || !reports_start((struct process_id){0}, true))
		return false;
	/* That finds our own modules, among which libc can be listed with its IFUNCs resolved. */
	result = transaction_run(list_all, NULL);
	if (result)
		return result < 0 && complain("%s", probe_last_error());
	*status = results_finish() ? 0 : FAILURE;
	return true;
}
