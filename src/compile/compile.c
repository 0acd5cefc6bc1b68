#include "compile/compile.h"

#include <stdio.h>

#include "compile/measures.h"
#include "compile/names.h"
#include "compile/other_targets.h"
#include "query/complaint.h"

static bool keeps_values_of(const struct options *options, const struct spec *spec)
{
	return options->subcommand->keeps_spec_values && spec->role == SPEC_TARGET &&
	       (spec->lists_values || spec->fields[RESULT].type != &untyped_type);
}

bool options_keep_values(const struct options *options)
{
	VEC_EACH(&options->specs, const struct spec, spec)
		if (keeps_values_of(options, spec))
			return true;
	return false;
}

bool options_ask_questions(const struct options *options)
{
	return options_have_expressions(options) || options->subcommand->reads_values ||
	       options->subcommand->names_callers || options_keep_values(options);
}

static bool add_filter(struct compilation *compilation)
{
	const char *text = compilation->options->filter;
	struct reader *reader = &compilation->reader;
	const struct node *passes = node_constant(1);
	struct value value;

	if (text && !read_whole(compilation, text, &value))
		return false;
	if (text)
		passes = read_as_truth(reader, text, &value);
	if (compilation->options->from.text)
		passes = node_select(node_leaf(OP_IS_FROM, 0, 0, MOMENT_ENTRY), passes, node_constant(0));
	if (compilation->options->under.text)
		passes = node_select(node_leaf(OP_UNDER, 0, UNDER_IS_OPEN, MOMENT_ENTRY), passes, node_constant(0));
	if (!node_is_constant(passes) || !passes->value)
		emit_filter(&compilation->emitter, passes);
	return true;
}

static void add_field(struct compilation *compilation, size_t index)
{
	struct reader *reader = &compilation->reader;
	const struct field *field = &reader->site->spec->fields[index];
	struct column column = {field->name, .shows_bad_pointer = field->type != &untyped_type,
				.is_result = index == RESULT};
	char why[WHY_SIZE];
	struct value value;

	reader->scanner = (struct scanner){reader->site->spec->text, reader->site->spec->text};
	if (!field_value(reader->site, index, &value, why))
		value = object_at(reader, reader->scanner.text + MIN(index, strlen(reader->scanner.text)), "%s", why);
	if (value.type->kind != TYPE_VOID)
		columns_add(&compilation->list, column, value);
}

static void add_parameters(struct compilation *compilation)
{
	struct asked_site *site = compilation->reader.site;
	const struct scope *scope = scope_of(site);

	for (size_t i = 0; i < scope->parameter_count; i++) {
		struct value value = parameter_value(site, i);
		const char *name = scope->parameters[i].name;
		char numbered[NAME_SIZE];

		value.is_after = scope->parameters[i].is_output;
		if (!name)
			name = lasting_name(numbered, snprintf(numbered, sizeof numbered, "arg%zu", i));
		columns_add(&compilation->list, (struct column){name}, value);
	}
}

static bool add_shown(struct compilation *compilation, const char *name, const char *at, struct value value)
{
	(void)at;
	columns_add(&compilation->list, (struct column){name}, value);
	return true;
}

static bool add_columns(struct compilation *compilation)
{
	struct asked_site *site = compilation->reader.site;

	if (site && site->spec->columns) {
		compilation->emitter.head.needs_return = compilation->emitter.head.needs_full_path =
			site->spec->allocates;
		return read_list(compilation, site->spec->columns, add_shown);
	}
	for (size_t i = 0; site && i < site->spec->count; i++)
		if (!site->spec->fields[i].hidden)
			add_field(compilation, i);
	if (site && !site->spec->lists_values)
		add_parameters(compilation);
	VEC_EACH(&compilation->options->shown, const char *, text)
		if (!read_list(compilation, *text, add_shown))
			return false;
	if (site && !site->is_marker && !compilation->options->until.text)
		add_field(compilation, RESULT);
	return true;
}

static void note_float_result(struct compilation *compilation)
{
	struct value result;

	if (field_value(compilation->reader.site, RESULT, &result, NULL) && result.type->kind == TYPE_FLOAT)
		compilation->emitter.head.float_result_size = result.type->size;
}

static bool counts_by_argument(const struct options *options, const struct question *head)
{
	return options->mode == MODE_COUNT && head->key_count == 1 && head->only_key.bits && !options->filter &&
	       !options->from.text && !options->under.text && !options->sum && !options->hist;
}

/* A start is decided at the end of its pair, and so waits for its own return only for --match. */
static bool add_target(struct compilation *compilation, bool is_kept)
{
	const struct options *options = compilation->options;
	struct question *head = &compilation->emitter.head;
	bool match_needs_return;

	compilation->reader.is_under = options->under.text;
	compilation->reader.pair_part = options->until.text ? PAIR_MATCH : NO_PAIR;
	if (options->until.text && !add_match(compilation, false))
		return false;
	match_needs_return = head->needs_return;
	compilation->reader.pair_part = options->until.text ? PAIR_REST : NO_PAIR;
	if (!add_filter(compilation) || !add_measures(compilation) ||
	    ((options->subcommand->shows_values || is_kept || options->slowest) && !add_columns(compilation)))
		return false;
	if (compilation->reader.site && options->injection.returns)
		note_float_result(compilation);
	head->slowest = options->slowest;
	if (options->slowest)
		head->needs_full_path = head->names_code = true;
	if (options->until.text) {
		head->role = QUESTION_STARTS_PAIR;
		head->needs_return = match_needs_return;
	} else if (options_group_calls(options) || options->slowest) {
		head->role = counts_by_argument(options, head) ? QUESTION_COUNTS_BY_ARGUMENT : QUESTION_GROUPS;
	}
	return true;
}

static bool add_all(struct compilation *compilation, enum spec_role role, bool is_kept)
{
	struct question *head = &compilation->emitter.head;

	switch (role) {
	case SPEC_UNDER:
		head->role = QUESTION_OF_UNDER;
		head->needs_return = true;
		return add_under_terms(compilation);
	case SPEC_UNTIL:
		head->role = QUESTION_ENDS_PAIR;
		compilation->reader.pair_part = PAIR_MATCH;
		return add_match(compilation, true);
	default:
		return add_target(compilation, is_kept);
	}
}

bool compile_site(const struct options *options, struct asked_site *site, bool explains, struct compiled *compiled,
		  struct objection **objections)
{
	static struct column columns[COLUMNS_MAX];
	struct compilation compilation = {options, {.site = site, .explains = explains}};
	struct question *question;
	enum spec_role role = site ? site->spec->role : SPEC_TARGET;
	bool is_kept = site && keeps_values_of(options, site->spec), good;

	compilation.list =
		(struct column_list){&compilation.emitter, options->format != FORMAT_JSON && !is_kept, 0, columns};
	good = add_all(&compilation, role, is_kept);
	question = emit_finish(&compilation.emitter);
	if (good && question && site && !site->is_trial && role != SPEC_UNDER && options->until.text)
		good = settle_pair_path(question);
	*compiled = (struct compiled){question, columns, compilation.list.count};
	*objections = compilation.reader.objections;
	if (good && compiled->question && role == SPEC_TARGET && options->subcommand->acts_at_entry &&
	    compiled->question->needs_return)
		return complain("%s acts before the call, so its filter can use only the arguments",
				options->subcommand->name);
	return good && (compiled->question || complain("%s", compilation.emitter.failure));
}

bool check_expressions(const struct options *options)
{
	struct objection *objections;
	struct compiled compiled;
	bool good = compile_site(options, NULL, false, &compiled, &objections);

	nodes_forget();
	return good;
}
