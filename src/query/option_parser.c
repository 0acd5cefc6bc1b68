#include "query/option_parser.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "query/allocators.h"
#include "query/complaint.h"
#include "query/flag_values.h"
#include "query/flags.h"
#include "query/spec_parser.h"

#define TOP_DEFAULT 20

struct parser {
	struct options *options;
	uint64_t seen;
	bool in_pids; /* the last word was one, and -p $(pidof NAME) may give more */
};

static bool set_flag(struct parser *parser, enum flag flag, const char *value)
{
	if (flags[flag].expects && !flags[flag].repeats && parser->seen & BIT(flag))
		return complain("%s is given twice", flags[flag].name);
	parser->seen |= BIT(flag);
	parser->in_pids = flag == FLAG_PID;
	return apply_flag(parser->options, flag, value);
}

static bool is_plain_number(const char *word)
{
	return word && *word && !word[strspn(word, "0123456789.")];
}

/* Takes --name VALUE, --name=VALUE, -x VALUE and -xVALUE. Returns how many words that was, or 0. */
static size_t take_flag(struct parser *parser, char **words)
{
	bool is_long = words[0][1] == '-';
	size_t length = is_long ? strcspn(words[0], "=") : strnlen(words[0], 2);
	const char *attached = words[0][length] ? words[0] + length + is_long : NULL;

	for (enum flag flag = 0; flag < FLAGS; flag++) {
		const char *name = is_long ? flags[flag].name : flags[flag].letter;

		if (strlen(name) != length || strncmp(name, words[0], length) != 0)
			continue;
		if (!(parser->options->subcommand->flags & BIT(flag)))
			return complain("%s does not go with %s", name, parser->options->subcommand->name);
		if (flags[flag].is_optional && (attached || !is_plain_number(words[1])))
			return set_flag(parser, flag, attached);
		if (!flags[flag].expects)
			return attached ? complain("%s takes no value", name) : set_flag(parser, flag, NULL);
		if (!attached && (!words[1] || strcmp(words[1], "--") == 0))
			return complain("%s needs %s", name, flags[flag].expects);
		return set_flag(parser, flag, attached ? attached : words[1]) ? 1 + !attached : 0;
	}
	return complain("unknown option %.60s; a command goes after --", words[0]);
}

static bool take_operand(struct parser *parser, const char *word)
{
	struct options *options = parser->options;

	if (parser->in_pids && !word[strspn(word, "0123456789,")])
		return set_flag(parser, FLAG_PID, word);
	parser->in_pids = false;
	if (options->subcommand->operands == TAKES_TARGETS)
		return add_spec(&options->specs, word);
	if (options->subcommand->operands == TAKES_NOTHING)
		return complain("%s takes no target, such as %.100s; a command goes after --",
				options->subcommand->name, word);
	if (options->file)
		return complain("%s takes one file, and %.100s is a second", options->subcommand->name, word);
	options->file = options->subcommand->operands == TAKES_HANDLERS ? realpath(word, NULL) : strdup(word);
	return options->file || complain("%.200s: %s", word, strerror(errno));
}

static const char *inconsistency(const struct parser *parser)
{
	static const char *const no_operand[] = {
		[TAKES_TARGETS] = "no target is given",
		[TAKES_HANDLERS] = "load needs a library of handlers",
		[TAKES_RECORDING] = "report needs a recording",
	};
	const struct options *options = parser->options;
	const struct subcommand *subcommand = options->subcommand;

	if (!options->file && !options->specs.size && subcommand->operands != TAKES_NOTHING)
		return no_operand[subcommand->operands];
	if (subcommand->needs_one_of && !(parser->seen & subcommand->needs_one_of))
		return subcommand->lacking;
	if (options->command && subcommand->operands == TAKES_RECORDING)
		return "report runs no command";
	if (options->command && options->pids.size)
		return "give a command or -p PID, not both";
	if (options->command && !options->command[0])
		return "no command follows --";
	if (options->duration_ns && !options->pids.size && !options->command)
		return "-d goes with a command or -p PID";
	if (parser->seen & BIT(FLAG_CHILDREN) && !options->pids.size)
		return "--children goes with -p PID; a command's children are always followed";
	if (VEC_COUNT(&options->pids, pid_t) > PIDS_MAX)
		return "-p takes at most 4,096 processes";
	if (options->wait_ns != WAIT_FOR_ALL && !options->command)
		return "--wait=SECONDS goes with a command";
	if (options->mode == MODE_HEAP && options->format > FORMAT_JSON && (options->interval_ns || options->top_given))
		return "-i and --top go with the formats text and json";
	if (options->match && !options->until.text)
		return "--match goes with --until";
	if (options->format == FORMAT_PROMETHEUS && (options->slowest || options->top_given))
		return "--slowest and --top do not go with --format prometheus";
	if (options->before_ns && options->before_ns <= options->since_ns)
		return "--before must be later than --since";
	if (options->injection.error_number && !options->injection.returns)
		return "--errno goes with --return";
	return parser->seen & BIT(FLAG_SEED) && !(parser->seen & BIT(FLAG_CHANCE)) ? "--seed goes with --chance" : NULL;
}

/* The option keeps what the spec points at. */
static bool add_other_target(struct options *options, struct spec *spec, enum spec_role role)
{
	spec->role = role;
	return !spec->text || vec_append(&options->specs, spec, sizeof *spec) || complain("out of memory");
}

static bool finish(struct parser *parser)
{
	struct options *options = parser->options;
	const char *why = inconsistency(parser);

	if (why)
		return complain("%s", why);
	if (!add_other_target(options, &options->under, SPEC_UNDER) ||
	    !add_other_target(options, &options->until, SPEC_UNTIL))
		return false;
	return options->mode != MODE_HEAP ||
	       allocators_make_specs(&options->allocators, &options->deallocators, &options->specs);
}

static bool set_subcommand(struct options *options, const char *name)
{
	char known[160] = "", *end = known;

	for (options->mode = 0; options->mode < MODES; options->mode++) {
		const char *separator = options->mode == MODES - 1 ? " and " : ", ";

		options->subcommand = &subcommands[options->mode];
		if (strcmp(name, options->subcommand->name) == 0)
			return true;
		end += sprintf(end, "%s%s", end > known ? separator : "", options->subcommand->name);
	}
	return complain("unknown subcommand \"%.60s\"; there are %s", name, known);
}

bool options_parse(char **words, struct options *options)
{
	struct parser parser = {options};

	*options = (struct options){.specs.on_heap = true,
				    .allocators.on_heap = true,
				    .deallocators.on_heap = true,
				    .excludes.on_heap = true,
				    .top = TOP_DEFAULT,
				    .wait_ns = WAIT_FOR_ALL};
	if (!*words)
		return complain("no subcommand is given");
	if (!set_subcommand(options, *words++))
		return false;
	for (size_t taken; *words && !options->command && !(parser.seen & BIT(FLAG_HELP)); words += taken) {
		taken = 1;
		if (strcmp(*words, "--") == 0)
			options->command = words + 1;
		else if (**words == '-' && (*words)[1])
			taken = take_flag(&parser, words);
		else
			taken = take_operand(&parser, *words);
		if (!taken)
			return false;
	}
	options->wait_given = parser.seen & BIT(FLAG_WAIT);
	options->top_given = parser.seen & BIT(FLAG_TOP);
	options->stack = parser.seen & BIT(FLAG_STACK);
	options->children = parser.seen & BIT(FLAG_CHILDREN);
	options->code = parser.seen & BIT(FLAG_CODE);
	options->help = parser.seen & BIT(FLAG_HELP);
	options->trap = parser.seen & BIT(FLAG_TRAP);
	return options->help || finish(&parser);
}

static void free_specs(struct vec *specs)
{
	VEC_EACH(specs, struct spec, spec)
		if (spec->role == SPEC_TARGET)
			spec_free(spec);
	vec_free(specs);
}

void options_free(struct options *options)
{
	free_specs(&options->specs);
	free_specs(&options->allocators);
	free_specs(&options->deallocators);
	spec_free(&options->under);
	spec_free(&options->until);
	VEC_EACH(&options->excludes, struct target, target)
		target_free(target);
	vec_free(&options->by);
	vec_free(&options->excludes);
	vec_free(&options->pids);
	vec_free(&options->shown);
	target_free(&options->from);
	free(options->file);
	options->file = NULL;
}
