#include "query/options.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "query/allocators.h"
#include "query/complaint.h"
#include "query/flags.h"
#include "query/scanner.h"
#include "query/spec_parser.h"
#include "query/words.h"

#define TOP_DEFAULT 20
#define INTERVAL_MIN_NS 10000000
#define LAST_BYTES_MAX (UINT64_C(16) << 30)
#define ERRNO_LARGEST 4095

static const char *const weight_names[WEIGHTS] = {"leaked", "allocations", "bytes", "peak"};

struct parser {
	struct options *options;
	uint64_t seen;
	bool in_pids; /* the last word was one, and -p $(pidof NAME) may give more */
};

static bool add_spec(struct vec *specs, const char *text)
{
	struct spec spec;

	if (VEC_COUNT(specs, struct spec) == TARGETS_MAX)
		return complain("there may be at most %d targets; a glob counts as one", TARGETS_MAX);
	if (!spec_parse(text, &spec))
		return false;
	if (vec_append(specs, &spec, sizeof spec))
		return true;
	spec_free(&spec);
	return complain("out of memory");
}

static bool set_spec(struct spec *spec, const char *text)
{
	struct spec parsed;

	if (!spec_parse(text, &parsed))
		return false;
	*spec = parsed;
	return true;
}

static bool add_targets_from(struct parser *parser, const char *path)
{
	size_t before = options_spec_count(parser->options), number = 1;
	struct vec lines = {0};
	bool good = words_read_lines(path, &lines);

	for (size_t at = 0; good && at < lines.size; number++) {
		const char *line = (char *)lines.data + at;

		good = !*line ||
		       (*line != '-' ? add_spec(&parser->options->specs, line) : complain("%.100s is no target", line));
		if (!good)
			complain("%.100s, line %zu: %s", path, number, last_complaint());
		at += strlen(line) + 1;
	}
	vec_free(&lines);
	return good && (options_spec_count(parser->options) > before || complain("%s lists no targets", path));
}

static bool add_exclude(struct parser *parser, const char *text)
{
	struct target_fault fault = {"out of memory", 0};
	struct target *target = VEC_PUSH(&parser->options->excludes, struct target);

	if (!target || target_parse(text, target, &fault))
		return complain_at(text, fault.at, fault.why);
	return true;
}

static bool set_from(struct options *options, const char *module)
{
	struct target_fault fault;
	char text[PATH_MAX];

	snprintf(text, sizeof text, "%s:*", module);
	if (target_parse(text, &options->from, &fault) || !options->from.module.text ||
	    strcmp(options->from.name.text, "*") != 0)
		return complain("--from takes a module, such as grep or libssl, not \"%.60s\"", module);
	return true;
}

static bool set_format(struct parser *parser, const char *name)
{
	char known[80] = "", *end = known;

	for (enum format format = 0; format < FORMATS; format++) {
		if (!(parser->options->subcommand->formats & BIT(format)))
			continue;
		parser->options->format = format;
		if (strcmp(name, format_names[format]) == 0)
			return true;
		end += sprintf(end, "%s%s", end > known ? ", " : "", format_names[format]);
	}
	return complain("%s has no format \"%.40s\"; it has %s", parser->options->subcommand->name, name, known);
}

static bool scan_time(struct scanner *scanner, bool in_seconds, uint64_t least, uint64_t *ns)
{
	long double time;

	if (!scan_number(scanner, &time))
		return false;
	if (!scan_unit(scanner, &time))
		time *= in_seconds ? 1e9L : 0;
	*ns = time < 1e18L ? (uint64_t)(time + 0.5L) : 0;
	return time < 1e18L && *ns >= least;
}

/* K, M and G are powers of 1,024, in either case, and B or iB may follow. */
static bool scan_size(struct scanner *scanner, uint64_t *bytes)
{
	static const char *const units[][2] = {{"K", "k"}, {"M", "m"}, {"G", "g"}};
	long double size;

	if (!scan_number(scanner, &size))
		return false;
	for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
		if (scan(scanner, units[i][0]) || scan(scanner, units[i][1])) {
			size *= UINT64_C(1024) << 10 * i;
			break;
		}
	}
	if (!scan(scanner, "iB") && !scan(scanner, "B"))
		scan(scanner, "b");
	*bytes = size < 1e18L ? (uint64_t)size : 0;
	return *bytes;
}

static bool scan_weight(struct scanner *scanner, enum heap_weight *weight)
{
	for (*weight = 0; *weight < WEIGHTS; ++*weight)
		if (scan(scanner, weight_names[*weight]))
			return true;
	return false;
}

static bool scan_result(struct scanner *scanner, struct injection *injection)
{
	bool minus = scan(scanner, "-");
	uint64_t number = 0;

	injection->returns = scan_integer(scanner, &number) || scan(scanner, "NULL");
	injection->value = minus ? -number : number;
	return injection->returns;
}

static bool scan_errno(struct scanner *scanner, int *error_number)
{
	char name[NAME_SIZE];
	uint64_t number = 0;

	if (scan_name(scanner, name))
		number = errno_number(name);
	else if (!scan_integer(scanner, &number))
		return false;
	*error_number = number <= ERRNO_LARGEST ? (int)number : 0;
	return *error_number;
}

static bool scan_when(struct scanner *scanner, struct injection *injection)
{
	if (!scan_integer(scanner, &injection->when))
		return false;
	injection->from_then_on = scan(scanner, "+");
	return injection->when;
}

static bool scan_chance(struct scanner *scanner, double *chance)
{
	long double number;

	if (!scan_number(scanner, &number))
		return false;
	*chance = (double)(scan(scanner, "%") ? number / 100 : number);
	return *chance > 0 && *chance <= 1;
}

static bool has_pid(const struct vec *pids, pid_t wanted)
{
	VEC_EACH(pids, const pid_t, pid)
		if (*pid == wanted)
			return true;
	return false;
}

/* Blanks and newlines separate them too, as in the quoted output of pidof or pgrep. */
static bool scan_pids(struct scanner *scanner, struct vec *pids)
{
	do {
		uint64_t number;
		pid_t pid;

		if (!scan_integer(scanner, &number) || !number || number > INT_MAX)
			return false;
		pid = (pid_t)number;
		if (!has_pid(pids, pid) && !vec_append(pids, &pid, sizeof pid))
			return false;
	} while (scan(scanner, ",") || !scan_end(scanner));
	return true;
}

static bool scan_value(struct scanner *scanner, enum flag flag, struct options *options)
{
	switch (flag) {
	case FLAG_PID:
		return scan_pids(scanner, &options->pids);
	case FLAG_WAIT:
		return scan_time(scanner, true, 0, &options->wait_ns);
	case FLAG_DURATION:
		return scan_time(scanner, true, 1, &options->duration_ns);
	case FLAG_INTERVAL:
		return scan_time(scanner, true, INTERVAL_MIN_NS, &options->interval_ns);
	case FLAG_TOP:
		return scan_integer(scanner, &options->top) && options->top;
	case FLAG_CALLS:
		return scan_integer(scanner, &options->calls) && options->calls;
	case FLAG_SLOWEST:
		return scan_integer(scanner, &options->slowest) && options->slowest && options->slowest <= SLOWEST_MAX;
	case FLAG_WEIGHT:
		return scan_weight(scanner, &options->weight);
	case FLAG_LAST:
		return scan_size(scanner, &options->last_bytes) && options->last_bytes <= LAST_BYTES_MAX;
	case FLAG_MIN_DURATION:
		return scan_time(scanner, false, 1, &options->least_ns);
	case FLAG_SINCE:
		return scan_time(scanner, true, 0, &options->since_ns);
	case FLAG_BEFORE:
		return scan_time(scanner, true, 1, &options->before_ns);
	case FLAG_RETURN:
		return scan_result(scanner, &options->injection);
	case FLAG_ERRNO:
		return scan_errno(scanner, &options->injection.error_number);
	case FLAG_WHEN:
		return scan_when(scanner, &options->injection);
	case FLAG_CHANCE:
		return scan_chance(scanner, &options->injection.chance);
	case FLAG_SEED:
		return scan_integer(scanner, &options->injection.seed);
	default:
		return scan_time(scanner, false, 1, &options->injection.delay_ns);
	}
}

static bool apply_flag(struct parser *parser, enum flag flag, const char *value)
{
	struct options *options = parser->options;
	struct scanner scanner = {value, value};

	if ((flag == FLAG_BY || flag == FLAG_SUM || flag == FLAG_HIST || flag == FLAG_SHOW) &&
	    !value[strspn(value, " \t\r\n")])
		return complain("%s needs an expression", flags[flag].name);
	switch (flag) {
	case FLAG_OUTPUT:
		options->output = value;
		return true;
	case FLAG_IF:
		options->filter = value;
		return true;
	case FLAG_SHOW:
		return vec_append(&options->shown, &value, sizeof value) || complain("out of memory");
	case FLAG_BY:
		return vec_append(&options->by, &value, sizeof value) || complain("out of memory");
	case FLAG_SUM:
		options->sum = value;
		return true;
	case FLAG_HIST:
		options->hist = value;
		return true;
	case FLAG_MATCH:
		options->match = value;
		return true;
	case FLAG_UNDER:
		return set_spec(&options->under, value);
	case FLAG_UNTIL:
		return set_spec(&options->until, value);
	case FLAG_ALLOC:
		return add_spec(&options->allocators, value);
	case FLAG_FREE:
		return add_spec(&options->deallocators, value);
	case FLAG_FROM:
		return set_from(options, value);
	case FLAG_FORMAT:
		return set_format(parser, value);
	case FLAG_TARGETS:
		return add_targets_from(parser, value);
	case FLAG_EXCLUDE:
		return add_exclude(parser, value);
	default:
		return !value || (scan_value(&scanner, flag, options) && scan_end(&scanner)) ||
		       complain("%s takes %s, not \"%.60s\"", flags[flag].name, flags[flag].expects, value);
	}
}

static bool set_flag(struct parser *parser, enum flag flag, const char *value)
{
	if (flags[flag].expects && !flags[flag].repeats && parser->seen & BIT(flag))
		return complain("%s is given twice", flags[flag].name);
	parser->seen |= BIT(flag);
	parser->in_pids = flag == FLAG_PID;
	return apply_flag(parser, flag, value);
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
