#include "query/flag_values.h"

#include <limits.h>
#include <stdio.h>
#include <sys/types.h>

#include "query/complaint.h"
#include "query/flags.h"
#include "query/scanner.h"
#include "query/spec_parser.h"
#include "query/words.h"

#define INTERVAL_MIN_NS 10000000
#define LAST_BYTES_MAX (UINT64_C(16) << 30)
#define ERRNO_LARGEST 4095

static const char *const weight_names[WEIGHTS] = {"leaked", "allocations", "bytes", "peak"};

bool add_spec(struct vec *specs, const char *text)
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

static bool add_targets_from(struct options *options, const char *path)
{
	size_t before = options_spec_count(options), number = 1;
	struct vec lines = {0};
	bool good = words_read_lines(path, &lines);

	for (size_t at = 0; good && at < lines.size; number++) {
		const char *line = (char *)lines.data + at;

		good = !*line ||
		       (*line != '-' ? add_spec(&options->specs, line) : complain("%.100s is no target", line));
		if (!good)
			complain("%.100s, line %zu: %s", path, number, last_complaint());
		at += strlen(line) + 1;
	}
	vec_free(&lines);
	return good && (options_spec_count(options) > before || complain("%s lists no targets", path));
}

static bool add_exclude(struct options *options, const char *text)
{
	struct target_fault fault = {"out of memory", 0};
	struct target *target = VEC_PUSH(&options->excludes, struct target);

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

static bool set_format(struct options *options, const char *name)
{
	char known[80] = "", *end = known;

	for (enum format format = 0; format < FORMATS; format++) {
		if (!(options->subcommand->formats & BIT(format)))
			continue;
		options->format = format;
		if (strcmp(name, format_names[format]) == 0)
			return true;
		end += sprintf(end, "%s%s", end > known ? ", " : "", format_names[format]);
	}
	return complain("%s has no format \"%.40s\"; it has %s", options->subcommand->name, name, known);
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

bool apply_flag(struct options *options, enum flag flag, const char *value)
{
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
		return set_format(options, value);
	case FLAG_TARGETS:
		return add_targets_from(options, value);
	case FLAG_EXCLUDE:
		return add_exclude(options, value);
	default:
		return !value || (scan_value(&scanner, flag, options) && scan_end(&scanner)) ||
		       complain("%s takes %s, not \"%.60s\"", flags[flag].name, flags[flag].expects, value);
	}
}
