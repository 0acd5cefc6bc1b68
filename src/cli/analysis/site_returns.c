#include "cli/analysis/site_returns.h"

#include "cli/processes/process_modules.h"
#include "core/resolve/entry_loops.h"
#include "core/resolve/jit_runtimes.h"
#include "core/resolve/return_safety.h"

static const struct spec *spec_of(const struct options *options, const struct found_site *site)
{
	return VEC_AT(&options->specs, struct spec, site->spec);
}

static bool is_wanted_with_return(const struct options *options, const struct found_site *site)
{
	return (options->subcommand->needs_returns && !options->until.text) || site->needs_return;
}

/* Returns why a marker, a line or an inlined copy cannot serve, or NULL. */
static const char *return_objection(const struct options *options, const struct found_site *site)
{
	bool is_counted = options->subcommand->counts_untimed && !site->row.line && !site->needs_return;

	if (site->match.note && options->mode == MODE_LATENCY && !options->until.text &&
	    spec_of(options, site)->role == SPEC_TARGET)
		return "a marker has no return; --until TARGET times from it to another";
	if (spec_of(options, site)->role == SPEC_UNDER && site->match.function &&
	    is_ocaml_function(site->match.module, site->match.function))
		return "OCaml's exceptions leave it unseen, so --under cannot tell which calls it makes";
	if (!site_lacks_return(site) || is_counted ||
	    !(is_wanted_with_return(options, site) || options->injection.returns))
		return NULL;
	return site->row.line ? "a line has no return" : "its inlined copies have no return";
}

/* Only a function has a return. */
static enum site_kind kind_of(const struct options *options, const struct found_site *site)
{
	const struct spec *spec = spec_of(options, site);

	if (site_lacks_return(site))
		return SITE_ENTRY_ONLY;
	if (spec->target.provider.text && options->subcommand->takes_markers && !site->needs_return)
		return SITE_MARKER;
	if (is_wanted_with_return(options, site))
		return SITE_FUNCTION;
	if (spec->target.provider.text)
		return SITE_MARKER;
	return options->subcommand->likes_returns && !spec->target.offset ? SITE_FUNCTION : SITE_ENTRY_ONLY;
}

void choose_site_kind(const struct options *options, struct found_site *site)
{
	site->kind = kind_of(options, site);
	site->match = match_refused(site->match, ENOTSUP, return_objection(options, site));
}

static void take_return_check(struct catalog *catalog, struct findings *findings, struct found_site *site,
			      const struct match *checked)
{
	const struct spec *spec = spec_of(catalog->options, site);
	struct refusal refusal = checked->refusal;

	site->match.passes_by_pointer = checked->passes_by_pointer;
	site->match.lacks_guards = checked->lacks_guards;
	site->match.exit_need = checked->exit_need;
	if (site->match.refusal.why || !refusal.why) {
		findings->has_returns |= !refusal.why;
	} else if (is_wanted_with_return(catalog->options, site) || target_is_glob(&spec->target)) {
		site->match.refusal = refusal;
	} else {
		site->kind = SITE_ENTRY_ONLY;
		catalog_note_entry_only(catalog, site->function, refusal.why);
	}
}

static bool check_returns(struct catalog *catalog, struct findings *findings)
{
	struct vec matches = {0};
	bool good = true;
	size_t checked = 0;

	VEC_EACH(&findings->sites, const struct found_site, site)
		if (site->kind == SITE_FUNCTION)
			good &= vec_append(&matches, &site->match, sizeof site->match);
	good = good && (!matches.size || !return_safety_check(&matches, findings->exit_need, &findings->assists));
	VEC_EACH(&findings->sites, struct found_site, site)
		if (good && site->kind == SITE_FUNCTION)
			take_return_check(catalog, findings, site, VEC_AT(&matches, struct match, checked++));
	vec_free(&matches);
	return good || complain("out of memory");
}

/* A pointer that a function tail-calls may lead into any module, also one that comes later. */
static bool check_guards(struct catalog *catalog, struct findings *findings, bool is_start)
{
	bool wants_guards = false, lacks_guards = false;

	VEC_EACH(&findings->sites, const struct found_site, site) {
		catalog->functions[site->function].passes_by_pointer |= site->match.passes_by_pointer;
		lacks_guards |= site->match.lacks_guards;
	}
	for (uint32_t i = 0; !is_start && i < catalog->function_count; i++)
		wants_guards |= catalog->functions[i].passes_by_pointer;
	if (wants_guards && return_safety_extend(OLD_SERIAL, &findings->assists, &lacks_guards))
		return complain("out of memory");
	for (uint32_t i = 0; lacks_guards && i < catalog->function_count; i++)
		if (catalog->functions[i].passes_by_pointer)
			STORE(catalog->functions[i].doubt_if_called, UNGUARDED_DOUBT);
	return true;
}

static void find_loops(const struct options *options, struct findings *findings)
{
	VEC_EACH(&findings->sites, struct found_site, site) {
		enum entry_loop loop = entry_loop_at(&site->match, findings->exit_need,
						     site->kind == SITE_FUNCTION ? NULL : &findings->assists);

		site->skips_loop = loop == LOOP_TOLD_APART || (loop && site->kind == SITE_FUNCTION);
		findings->has_returns |= site->skips_loop;
		if (loop && !site->skips_loop && options->mode != MODE_LIST)
			site->row.doubt = "a loop starts at its first instruction, and each pass counts as a call";
	}
}

bool check_site_returns(struct catalog *catalog, struct findings *findings, bool is_start)
{
	if (!check_returns(catalog, findings) || !check_guards(catalog, findings, is_start))
		return false;
	find_loops(catalog->options, findings);
	return true;
}
