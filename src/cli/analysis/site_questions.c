#include "cli/analysis/site_questions.h"

#include "cli/analysis/clone_sites.h"
#include "cli/analysis/site_scope.h"
#include "compile/compile.h"
#include "query/complaint.h"
#include "source/go/calls.h"

static const struct scope *scope_at(const struct asked_site *asked)
{
	return find_site_scope(asked->context);
}

static bool compile_for(struct catalog *catalog, struct found_site *site, bool explains, struct objection **objections)
{
	struct asked_site asked = {spec_at_site(catalog->options, site),
				   scope_at,
				   site,
				   .is_marker = site->match.note,
				   .has_own_layout = site->role != ROLE_ENTRY || site->is_clone,
				   .is_inside = site->role != ROLE_ENTRY || site->match.note || !site->match.entry,
				   .is_inlined = site->role == ROLE_INLINED_ENTRY};
	const struct go_call *go = go_call_at(site->match.module, site->match.address);
	struct compiled compiled;

	asked.convention = go ? &go->convention : NULL;
	if (!compile_site(catalog->options, &asked, explains, &compiled, objections))
		return false;
	site->needs_return = compiled.question->needs_return;
	site->question = catalog_add_question(catalog, &compiled);
	return site->question || complain("the session has too many different questions");
}

/* What some sites have all objected to so far. */
struct common_objections {
	struct vec list; /* of struct objection, with lasting reasons */
	bool has_site;
};

static bool is_among(const struct objection *wanted, const struct objection *objections)
{
	while (objections && objections->at != wanted->at)
		objections = objections->next;
	return objections;
}

static void narrow(struct catalog *catalog, struct common_objections *common, const struct objection *objections)
{
	size_t kept = 0;

	for (const struct objection *it = objections; it && !common->has_site; it = it->next)
		vec_append(&common->list, &(struct objection){NULL, it->text, it->at, catalog_string(catalog, it->why)},
			   sizeof *it);
	VEC_EACH(&common->list, const struct objection, objection)
		if (is_among(objection, objections))
			*VEC_AT(&common->list, struct objection, kept++) = *objection;
	common->list.size = kept * sizeof(struct objection);
	common->has_site = true;
}

static void refuse_site(struct catalog *catalog, struct found_site *site, const char *why)
{
	site->match = match_refused(site->match, EINVAL, catalog_string(catalog, why));
}

/* The list has the last first. With a text, objections to other texts do not count. */
static const struct objection *earliest_of(const struct common_objections *common, const char *text,
					   const char *other_text)
{
	const struct objection *earliest = NULL;

	VEC_EACH(&common->list, const struct objection, objection)
		if (!text || objection->text == text || objection->text == other_text)
			earliest = objection;
	return earliest;
}

/* A function is skipped if its filter or its spec has no meaning in any of its copies. */
static void compile_function(struct catalog *catalog, struct found_site *first, struct found_site *end,
			     struct common_objections *of_target)
{
	const char *spec_text = VEC_AT(&catalog->options->specs, struct spec, first->spec)->text;
	struct common_objections of_function = {0};
	const struct objection *earliest;
	struct objection *objections;

	for (struct found_site *site = first; site < end; site++) {
		if (site->match.refusal.why)
			continue;
		if (compile_for(catalog, site, !of_function.has_site, &objections)) {
			narrow(catalog, &of_function, objections);
			narrow(catalog, of_target, objections);
		} else {
			refuse_site(catalog, site, last_complaint());
		}
		nodes_forget();
	}
	earliest = earliest_of(&of_function, spec_text, catalog->options->filter);
	for (struct found_site *site = first; earliest && site < end; site++)
		refuse_site(catalog, site, earliest->why);
	vec_free(&of_function.list);
}

static bool compile_target(struct catalog *catalog, struct found_site *first, struct found_site *last)
{
	struct common_objections common = {0};
	const struct objection *earliest;

	for (struct found_site *site = first, *end; site < last; site = end) {
		for (end = site; end < last && end->function == site->function;)
			end++;
		compile_function(catalog, site, end, &common);
	}
	earliest = earliest_of(&common, NULL, NULL);
	for (struct found_site *site = first; earliest && site < last; site++)
		refuse_site(catalog, site, earliest->why);
	if (earliest) {
		complain_at(earliest->text, earliest->at - earliest->text, earliest->why);
		complain("%.100s: %s", VEC_AT(&catalog->options->specs, struct spec, first->spec)->text,
			 last_complaint());
	}
	vec_free(&common.list);
	return !earliest;
}

static int by_spec_and_function(const void *a, const void *b)
{
	const struct found_site *one = a, *other = b;

	return one->spec != other->spec ? COMPARE(one->spec, other->spec) : COMPARE(one->function, other->function);
}

bool compile_questions(struct catalog *catalog, struct vec *sites)
{
	bool good = vec_sort(sites, sizeof(struct found_site), by_spec_and_function) || complain("out of memory");
	struct found_site *first = sites->data, *last = first ? first + VEC_COUNT(sites, struct found_site) : NULL,
			  *end;

	/* The target of --under goes first, since the others need the types of its values. */
	for (int is_under = true; is_under >= false; is_under--) {
		for (struct found_site *site = first; site != last; site = end) {
			for (end = site; end < last && end->spec == site->spec;)
				end++;
			if ((VEC_AT(&catalog->options->specs, struct spec, site->spec)->role == SPEC_UNDER) == is_under)
				good &= compile_target(catalog, site, end);
		}
	}
	return good;
}
