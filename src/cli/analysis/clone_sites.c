#include "cli/analysis/clone_sites.h"

#include "base/hash_map.h"
#include "cli/analysis/site_scope.h"
#include "compile/compile.h"
#include "query/complaint.h"

#define WRAPPER_BYTES_MAX 48
#define CLONE_DIFFERS                                                                                               \
	"its calls are left out, since the compiler has changed this clone's arguments or result; to read them as " \
	"they are, name it with its suffix"
#define THUNK_DIFFERS                                                                                            \
	"its calls are left out, since this thunk holds a copy of the function, whose `this` is that of a base " \
	"class; to read the arguments as they are, name the thunk"

enum { HAS_PIECE = 1, HAS_CLONE = 2 };

static const struct spec *spec_without_dwarf(const struct options *options, const struct found_site *site)
{
	const struct spec *spec = VEC_AT(&options->specs, struct spec, site->spec);
	static struct spec without_result;

	if (match_clone_kind(&site->match) != CLONE_CHANGED || spec->fields[RESULT].type != &untyped_type)
		return spec;
	without_result = *spec;
	without_result.fields[RESULT].type = type_named("void");
	return &without_result;
}

const struct spec *spec_at_site(const struct options *options, const struct found_site *site)
{
	const struct scope *scope = match_clone_kind(&site->match) == CLONE_CHANGED && options_ask_questions(options)
					    ? find_site_scope(site)
					    : NULL;

	return scope && scope->result ? VEC_AT(&options->specs, struct spec, site->spec)
				      : spec_without_dwarf(options, site);
}

static const struct scope *no_scope(const struct asked_site *asked)
{
	(void)asked;
	return NULL;
}

static const struct scope *own_scope(const struct asked_site *asked)
{
	return find_site_scope(asked->context);
}

/* Whether the session needs arguments or a result that only the calling convention, and not DWARF, could place. */
static bool needs_convention(const struct options *options, struct found_site *site)
{
	struct asked_site bare = {spec_without_dwarf(options, site), no_scope, .is_trial = true};
	struct asked_site described = {NULL, own_scope, site, .is_trial = true};
	struct objection *objections;
	struct compiled compiled;
	bool needs = options->injection.returns;

	if (!needs && options_ask_questions(options)) {
		described.spec = spec_at_site(options, site);
		needs = !compile_site(options, &bare, false, &compiled, &objections) || compiled.question->reads_call ||
			(objections &&
			 (!compile_site(options, &described, false, &compiled, &objections) || objections));
		nodes_forget();
	}
	return needs;
}

static uintptr_t origin_address(const struct match *match)
{
	return match->named_by->bias + symbol_get(match->named_by, match->origin).elf->st_value;
}

static uint64_t family_of(const struct found_site *site)
{
	uint64_t family[] = {origin_address(&site->match), site->spec};

	return hash_bytes(HASH_SEED, family, sizeof family) | 1;
}

struct exits {
	uintptr_t last;
	size_t count;
};

static void note_exit(void *context, uintptr_t target)
{
	struct exits *exits = context;

	*exits = (struct exits){target, exits->count + 1};
}

/* It only passes each call on to its clone. A recursive call would come after a branch. */
static bool is_wrapper(const struct match *match)
{
	struct code_view code = function_code(match->module, match->function);
	const struct function *next;
	struct exits exits = {0};

	if (code.size > WRAPPER_BYTES_MAX)
		return false;
	for (size_t offset = 0; offset < code.size; offset++)
		if (arch_branches_to(code, offset))
			return false;
	function_scan(match->module, match->function, note_exit, &exits);
	next = exits.count == 1 ? function_at(match->module, exits.last) : NULL;
	return next && next->symbol &&
	       clone_kind(symbol_get(match->module, next->symbol).name, NULL) == CLONE_CHANGED &&
	       symbol_get(match->module, clone_origin(match->module, next->symbol)).elf->st_value ==
		       origin_address(match) - match->module->bias;
}

/* Returns what it means for the others of its function. */
static unsigned place_copy(const struct options *options, struct found_site *site, enum clone_kind kind)
{
	struct match *match = &site->match;

	if (kind == CLONE_PIECE)
		return module_is_system(match->module) ? 0 : HAS_PIECE;
	if (site->row.identity)
		return kind == CLONE_CHANGED ? HAS_CLONE : 0;
	if (kind == CLONE_CHANGED && needs_convention(options, site)) {
		*match = match_refused(*match, ENOTSUP, match->is_thunk ? THUNK_DIFFERS : CLONE_DIFFERS);
		return 0;
	}
	site->row = (struct site_row){
		.identity = origin_address(match) - match->named_by->bias + 1,
		.address = origin_address(match),
		.has_entry = clone_kind(symbol_get(match->named_by, match->origin).name, NULL) <= CLONE_RENAMED,
	};
	return kind == CLONE_CHANGED ? HAS_CLONE : 0;
}

bool join_clones(const struct options *options, struct vec *sites)
{
	struct hash_map families = {0};
	size_t kept = 0;
	bool good = true;

	/* A list is of the places that can be patched. */
	if (options->mode == MODE_LIST)
		return true;
	VEC_EACH(sites, struct found_site, site) {
		enum clone_kind kind = match_clone_kind(&site->match);
		uint64_t *family = kind ? hash_map_put(&families, family_of(site)) : NULL;

		if (family)
			*family |= place_copy(options, site, kind);
		good &= family || !kind;
	}
	VEC_EACH(sites, struct found_site, site) {
		uint64_t family = site->match.origin ? hash_map_get(&families, family_of(site)) : 0;
		enum clone_kind kind = match_clone_kind(&site->match);

		if (kind == CLONE_PIECE ||
		    (family & HAS_CLONE && kind <= CLONE_RENAMED && site->match.function && is_wrapper(&site->match)))
			continue;
		if (family & HAS_PIECE && !site->die_offset)
			site->row.doubt =
				"the compiler has split it, and calls whose first lines were inlined are not seen";
		*VEC_AT(sites, struct found_site, kept++) = *site;
	}
	sites->size = kept * sizeof(struct found_site);
	hash_map_free(&families);
	return good || complain("out of memory");
}
