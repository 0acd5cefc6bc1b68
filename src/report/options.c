#include "report/options.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define BIT(n) (1U << (n))
#define PROBING (BIT(LOAD) - 1)
#define RUNNING (BIT(REPORT) - 1)
#define TOP_DEFAULT 20

const char *const mode_names[MODES] = {"count",	 "latency", "trace", "stacks", "record",
				       "inject", "load",    "list",  "report"};

static const struct {
	const char *name;
	unsigned modes;
} formats[FORMATS] = {
	{"text", ~(BIT(RECORD) | BIT(LOAD))},
	{"json", ~(BIT(RECORD) | BIT(LOAD) | BIT(STACKS))},
	{"folded", BIT(STACKS) | BIT(REPORT)},
	{"svg", BIT(STACKS) | BIT(REPORT)},
	{"chrome", BIT(REPORT)},
	{"tree", BIT(REPORT)},
	{"table", BIT(REPORT)},
};

enum flag {
	OUTPUT,
	FORMAT,
	TARGETS,
	PID,
	DURATION,
	INTERVAL,
	TOP,
	WAIT,
	HELP,
	IF,
	EXCLUDE,
	TRAP,
	RETURN,
	ERRNO,
	WHEN,
	CHANCE,
	SEED,
	DELAY,
	FLAGS
};

/* From IF on, the shim needs them too; and the output, without which record's words are not whole. */
static const struct {
	const char *name, *letter;
	unsigned modes;
	const char *expects; /* NULL if it takes no value */
} flags[FLAGS] = {
	[OUTPUT] = {"--output", "-o", ~BIT(LOAD), "a file"},
	[FORMAT] = {"--format", "", ~(BIT(LOAD) | BIT(RECORD)), "a format"},
	[TARGETS] = {"--targets", "", PROBING | BIT(LIST), "a file"},
	[PID] = {"--pid", "-p", RUNNING, "a process id"},
	[DURATION] = {"--duration", "-d", RUNNING, "a number of seconds above 0"},
	[INTERVAL] = {"--interval", "-i", BIT(COUNT) | BIT(LATENCY), "a number of seconds, at least 0.01"},
	[TOP] = {"--top", "", BIT(STACKS), "a number above 0"},
	[WAIT] = {"--wait", "", PROBING | BIT(LOAD), NULL},
	[HELP] = {"--help", "-h", ~0U, NULL},
	[IF] = {"--if", "", PROBING, "an expression"},
	[EXCLUDE] = {"--exclude", "", PROBING | BIT(LIST), "a target"},
	[TRAP] = {"--trap", "", PROBING | BIT(LIST), NULL},
	[RETURN] = {"--return", "", BIT(INJECT), "an integer"},
	[ERRNO] = {"--errno", "", BIT(INJECT), "a name such as ENOSPC, or a number"},
	[WHEN] = {"--when", "", BIT(INJECT), "N or N+, counting from 1"},
	[CHANCE] = {"--chance", "", BIT(INJECT), "a probability above 0 and up to 1, or a percentage such as 5%"},
	[SEED] = {"--seed", "", BIT(INJECT), "an integer"},
	[DELAY] = {"--delay", "", BIT(INJECT), "a time with its unit, such as 10ms"},
};

struct parser {
	struct options *options;
	struct complaint *complaint;
	unsigned seen;
};

static bool out_of_room(struct parser *parser)
{
	return complain(parser->complaint, "out of memory");
}

static bool forward(struct parser *parser, const char *word)
{
	return vec_append(&parser->options->words, word, strlen(word) + 1) || out_of_room(parser);
}

/* The program may change its directory before it loads a module that is named by a relative path. */
static bool forward_target(struct parser *parser, const char *text, const struct target *target)
{
	char directory[PATH_MAX];
	bool good = true;

	if (target->module.text && *text != '/' && strchr(target->module.text, '/') && !target->module.is_glob &&
	    getcwd(directory, sizeof directory)) {
		for (const char *at = directory; *at; at++)
			good &= (!strchr("\\:*?[", *at) || vec_append(&parser->options->words, "\\", 1)) &&
				vec_append(&parser->options->words, at, 1);
		good &= vec_append(&parser->options->words, "/", 1);
	}
	return (good || out_of_room(parser)) && forward(parser, text);
}

static bool add_target(struct parser *parser, const char *text)
{
	struct spec spec;

	if (options_spec_count(parser->options) == TARGETS_MAX)
		return complain(parser->complaint, "there may be at most %d targets; a glob counts as one",
				TARGETS_MAX);
	if (!spec_parse(text, &spec, parser->complaint))
		return false;
	if (vec_append(&parser->options->specs, &spec, sizeof spec))
		return forward_target(parser, text, &spec.target);
	spec_free(&spec);
	return out_of_room(parser);
}

static bool add_targets_from(struct parser *parser, const char *path)
{
	size_t before = options_spec_count(parser->options), number = 1;
	struct vec lines = {0};
	bool good = words_read_lines(path, &lines, parser->complaint);

	for (size_t at = 0; good && at < lines.size; number++) {
		const char *line = (char *)lines.data + at;

		good = !*line || (*line != '-' ? add_target(parser, line)
					       : complain(parser->complaint, "%.100s is no target", line));
		if (!good) {
			struct complaint cause = *parser->complaint;

			complain(parser->complaint, "%.100s, line %zu: %.550s", path, number, cause.text);
		}
		at += strlen(line) + 1;
	}
	vec_free(&lines);
	return good && (options_spec_count(parser->options) > before ||
			complain(parser->complaint, "%s lists no targets", path));
}

static bool add_exclude(struct parser *parser, const char *text)
{
	struct target_fault fault = {"out of memory", 0};
	struct target *target = VEC_PUSH(&parser->options->excludes, struct target);

	if (!target || target_parse(text, target, &fault))
		return complain_at(parser->complaint, text, fault.at, fault.why);
	return forward_target(parser, text, target);
}

static bool set_format(struct parser *parser, const char *name)
{
	char known[80] = "", *end = known;

	for (enum format format = 0; format < FORMATS; format++) {
		if (!(formats[format].modes & BIT(parser->options->mode)))
			continue;
		parser->options->format = format;
		if (strcmp(name, formats[format].name) == 0)
			return true;
		end += sprintf(end, "%s%s", end > known ? ", " : "", formats[format].name);
	}
	return complain(parser->complaint, "%s has no format \"%.40s\"; it has %s", mode_names[parser->options->mode],
			name, known);
}

static bool scan_time(struct scanner *scanner, bool in_seconds, uint64_t least, uint64_t *ns)
{
	long double time;

	if (!scan_number(scanner, &time))
		return false;
	if (!scan_unit(scanner, &time))
		time *= in_seconds ? 1e9L : 0;
	*ns = time < 1e18L ? (uint64_t)(time + 0.5L) : 0;
	return *ns >= least;
}

static bool scan_injection(struct scanner *scanner, enum flag flag, struct injection *injection)
{
	bool minus = flag == RETURN && scan(scanner, "-"), good;
	char name[NAME_SIZE];
	long double chance = 0;
	uint64_t number = 0;

	switch (flag) {
	case RETURN:
		injection->returns = scan_integer(scanner, &number) || scan(scanner, "NULL");
		injection->value = minus ? -number : number;
		return injection->returns;
	case ERRNO:
		number = scan_name(scanner, name)	  ? (uint64_t)errno_number(name)
			 : scan_integer(scanner, &number) ? number
							  : 0;
		injection->error_number = number < 4096 ? (int)number : 0;
		return injection->error_number;
	case WHEN:
		good = scan_integer(scanner, &injection->when) && injection->when;
		injection->from_then_on = scan(scanner, "+");
		return good;
	case CHANCE:
		good = scan_number(scanner, &chance);
		injection->chance = (double)(scan(scanner, "%") ? chance / 100 : chance);
		return good && injection->chance > 0 && injection->chance <= 1;
	case SEED:
		return scan_integer(scanner, &injection->seed);
	default:
		return scan_time(scanner, false, 1, &injection->delay_ns);
	}
}

static bool scan_value(struct scanner *scanner, enum flag flag, struct options *options)
{
	switch (flag) {
	case PID:
		return scan_integer(scanner, &options->pid) && options->pid && options->pid <= INT_MAX;
	case DURATION:
		return scan_time(scanner, true, 1, &options->duration_ns);
	case INTERVAL:
		return scan_time(scanner, true, 10000000, &options->interval_ns);
	case TOP:
		return scan_integer(scanner, &options->top) && options->top;
	default:
		return scan_injection(scanner, flag, &options->injection);
	}
}

static bool set_flag(struct parser *parser, enum flag flag, const char *value)
{
	struct options *options = parser->options;
	struct scanner scanner = {value, value, parser->complaint};

	if (flags[flag].expects && flag != TARGETS && flag != EXCLUDE && parser->seen & BIT(flag))
		return complain(parser->complaint, "%s is given twice", flags[flag].name);
	parser->seen |= BIT(flag);
	if ((flag >= IF || flag == OUTPUT) &&
	    (!forward(parser, flags[flag].name) || (value && flag != EXCLUDE && !forward(parser, value))))
		return false;
	options->wait |= flag == WAIT;
	options->help |= flag == HELP;
	options->trap |= flag == TRAP;
	if (flag == OUTPUT || flag == IF)
		*(flag == IF ? &options->filter : &options->output) = value;
	if (!value || flag == OUTPUT || flag == IF)
		return true;
	if (flag == FORMAT || flag == TARGETS || flag == EXCLUDE)
		return (flag == FORMAT ? set_format : flag == TARGETS ? add_targets_from : add_exclude)(parser, value);
	return (scan_value(&scanner, flag, options) && scan_end(&scanner)) ||
	       complain(parser->complaint, "%s takes %s, not \"%.60s\"", flags[flag].name, flags[flag].expects, value);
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
		if (!(flags[flag].modes & BIT(parser->options->mode)))
			return complain(parser->complaint, "%s does not go with %s", name,
					mode_names[parser->options->mode]);
		if (!flags[flag].expects)
			return attached ? complain(parser->complaint, "%s takes no value", name)
					: set_flag(parser, flag, NULL);
		if (!attached && (!words[1] || strcmp(words[1], "--") == 0))
			return complain(parser->complaint, "%s needs %s", name, flags[flag].expects);
		return set_flag(parser, flag, attached ? attached : words[1]) ? 1 + !attached : 0;
	}
	return complain(parser->complaint, "unknown option %.60s; a command goes after --", words[0]);
}

static bool take_operand(struct parser *parser, const char *word)
{
	struct options *options = parser->options;

	if (options->mode != LOAD && options->mode != REPORT)
		return add_target(parser, word);
	if (options->file)
		return complain(parser->complaint, "%s takes one file, and %.100s is a second",
				mode_names[options->mode], word);
	options->file = options->mode == LOAD ? realpath(word, NULL) : strdup(word);
	return options->file ? forward(parser, options->file)
			     : complain(parser->complaint, "%.200s: %s", word, strerror(errno));
}

static const char *inconsistency(const struct parser *parser)
{
	const struct options *options = parser->options;

	if (options->mode == LOAD || options->mode == REPORT ? !options->file : !options->specs.size)
		return options->mode == LOAD	 ? "load needs a library of handlers"
		       : options->mode == REPORT ? "report needs a recording"
						 : "no target is given";
	if (options->mode == RECORD && !options->output)
		return "record needs -o FILE";
	if (options->command && (options->pid || options->mode == REPORT))
		return options->pid ? "give a command or -p PID, not both" : "report runs no command";
	if (options->command && !options->command[0])
		return "no command follows --";
	if (options->duration_ns && !options->pid)
		return "-d goes with -p PID";
	if (options->mode == INJECT && !options->injection.returns && !options->injection.delay_ns)
		return "inject needs --return or --delay";
	if (options->injection.error_number && !options->injection.returns)
		return "--errno goes with --return";
	return parser->seen & BIT(SEED) && !(parser->seen & BIT(CHANCE)) ? "--seed goes with --chance" : NULL;
}

static bool finish(struct parser *parser)
{
	const char *why = inconsistency(parser);

	if (why)
		return complain(parser->complaint, "%s", why);
	VEC_EACH(&parser->options->specs, struct spec, spec) {
		if (parser->options->filter && !filter_compile(parser->options->filter, spec, parser->complaint))
			return false;
		if (parser->options->mode == INJECT && spec->filter && spec->filter->needs_return)
			return complain(parser->complaint,
					"inject acts before the call, so its filter can use only the arguments");
	}
	return true;
}

bool options_parse(char **words, struct options *options, struct complaint *complaint)
{
	struct parser parser = {options, complaint, 0};

	*options = (struct options){.specs.on_heap = true, .excludes.on_heap = true, .top = TOP_DEFAULT};
	if (!*words)
		return complain(complaint, "no subcommand is given");
	while (options->mode < MODES && strcmp(*words, mode_names[options->mode]) != 0)
		options->mode++;
	if (options->mode == MODES)
		return complain(complaint,
				"unknown subcommand \"%.60s\"; there are count, latency, trace, stacks, record, "
				"report, inject, load and list",
				*words);
	if (!forward(&parser, *words++))
		return false;
	for (size_t taken; *words && !options->command && !options->help; words += taken) {
		taken = 1;
		if (strcmp(*words, "--") == 0)
			options->command = words + 1;
		else
			taken = **words == '-' && (*words)[1] ? take_flag(&parser, words)
							      : take_operand(&parser, *words);
		if (!taken)
			return false;
	}
	return options->help || finish(&parser);
}

void options_free(struct options *options)
{
	VEC_EACH(&options->specs, struct spec, spec)
		spec_free(spec);
	VEC_EACH(&options->excludes, struct target, target)
		target_free(target);
	vec_free(&options->specs);
	vec_free(&options->excludes);
	vec_free(&options->words);
	free(options->file);
	options->file = NULL;
}
