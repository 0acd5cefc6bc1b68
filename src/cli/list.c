/* probe list with no process: maps the files that the targets name, and plans their sites without running anything. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/cli.h"
#include "core/attach.h"
#include "core/resolve.h"
#include "report/sites.h"

struct listing {
	struct run *run;
	size_t spec;
};

static int on_match(struct probe_site *site, void *data)
{
	const struct listing *listing = data;
	int function = sites_admit(&listing->run->session, listing->run->reporter.options, listing->spec, site);

	site->counter = function;
	return function >= 0;
}

static void on_site(const struct probe_site *site, void *data)
{
	sites_note(&((struct listing *)data)->run->session, site);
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
	const char *libc = module_libc()->path;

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

static int list_target(struct listing *listing, const struct spec *spec)
{
	struct probe_opts opts = PROBE_OPTS(.data = listing, .on_match = on_match, .on_site = on_site);
	const struct target *target = &spec->target;
	char path[PATH_MAX];
	struct module *module;
	struct probe *probe;
	int error;

	if (!target->module.text || target->module.is_glob)
		return die("%s: name a file, as in /usr/bin/grep:'*', or give -- COMMAND or -p PID", spec->text);
	if (!is_known(target) && !find_file(target->module.text, path))
		return die("%s: no such file, program or library", target->module.text);
	if (!is_known(target) && module_add_file(path, &module))
		return die("%s", probe_last_error());
	opts.flags = PROBE_DISABLED | (listing->run->reporter.options->trap ? PROBE_FORCE_TRAP : 0);
	error = probe_attach(spec->text, &opts, &probe);
	if (error == -ENOENT)
		sites_note_fault(&listing->run->session, listing->spec, probe_last_error());
	return error && error != -ENOENT ? die("%s", probe_last_error()) : 0;
}

int run_list(const struct options *options)
{
	static struct run run;
	struct listing listing = {&run, 0};
	int status = 0;

	if (!run_open_output(&run, options) || !run_offer(&run, (struct geometry){0, 0}, -1))
		return FAILURE;
	/* That finds our own modules, among which libc can be listed with its IFUNCs resolved. */
	if (with_probes(NULL, NULL) || !module_libc())
		return die("%s", probe_last_error());
	for (; !status && listing.spec < options_spec_count(options); listing.spec++)
		status = list_target(&listing, VEC_AT(&options->specs, struct spec, listing.spec));
	return status ? status : run_finish(&run, 0);
}
