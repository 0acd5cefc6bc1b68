#include "core/resolve/entry_loops.h"

#include "core/resolve/return_safety.h"

static bool has_loop(const struct match *match)
{
	struct code_view code = function_code(match->module, match->function);
	size_t offset = match->address - code.address;

	/* Go code starts again when its stack has grown, before it has come to the site. */
	return arch_branches_to(code, offset) || (offset && !match_is_go(match) && arch_branches_to(code, 0));
}

/* A count is not worth the guards that a stub may need. */
enum entry_loop entry_loop_at(const struct match *match, enum exit_need everywhere, struct vec *assists)
{
	struct match checked = *match;
	struct vec needed = {0};
	bool is_safe;

	if (!match->entry || !match->function || match->note || match->refusal.why || !has_loop(match))
		return LOOP_NONE;
	is_safe = !return_safety_check(&(struct vec){&checked, sizeof checked}, everywhere, &needed) &&
		  !checked.refusal.why && (checked.exit_need || (!needed.size && !checked.lacks_guards)) &&
		  (!assists || vec_append(assists, needed.data, needed.size));
	vec_free(&needed);
	return is_safe ? LOOP_TOLD_APART : LOOP_COUNTED;
}
