/* The words of the command line, which the shim takes in PROBE too. */
#pragma once

#include "base/vec.h"
#include "query/subcommands.h"
#include "query/value_spec.h"

#define TARGETS_MAX 16384
#define PIDS_MAX 4096
#define SLOWEST_MAX 1000
#define WAIT_FOR_ALL UINT64_MAX
#define FAILURE 125 /* the exit status when we fail, and not the program */

struct injection {
	bool returns, from_then_on;
	uint64_t value, when, seed, delay_ns;
	double chance; /* 0 for always */
	int error_number;
};

/* What ranks the stacks of a heap profile. */
enum heap_weight { WEIGHT_LEAKED, WEIGHT_ALLOCATIONS, WEIGHT_BYTES, WEIGHT_PEAK, WEIGHTS };

struct options {
	enum mode mode;
	const struct subcommand *subcommand; /* that mode's row */
	enum format format;
	struct vec specs;		     /* of struct spec */
	struct vec excludes;		     /* of struct target */
	struct vec shown;		     /* of const char *: lists of expressions */
	struct target from;		     /* all of that module, if it has a text */
	struct vec by;			     /* as `shown` */
	struct spec under, until;	     /* each is given if it has a text */
	struct vec allocators, deallocators; /* of struct spec */
	enum heap_weight weight;
	const char *filter, *sum, *hist, *match, *output;
	char *file;	 /* the handlers to load, or the recording to read */
	struct vec pids; /* of pid_t */
	bool trap, children, code, stack, help;
	uint64_t top, calls, slowest, duration_ns, interval_ns, last_bytes;
	uint64_t least_ns, since_ns, before_ns; /* what `report` keeps; 0 if not given */
	uint64_t wait_ns;			/* for what the command leaves running; WAIT_FOR_ALL by default */
	bool wait_given, top_given;
	struct injection injection;
	char **command;
};

static inline bool options_need_stacks(const struct options *options)
{
	return options->subcommand->names_callers || options->stack || options->slowest;
}

static inline size_t options_spec_count(const struct options *options)
{
	return VEC_COUNT(&options->specs, struct spec);
}

/* Whether `count` or `latency` adds calls up in groups. */
static inline bool options_group_calls(const struct options *options)
{
	return (options->mode == MODE_COUNT || options->mode == MODE_LATENCY) &&
	       (options->by.size || options->sum || options->hist);
}

/* Whether an expression is given, or is needed for another option. */
static inline bool options_have_expressions(const struct options *options)
{
	return options->filter || options->from.text || options->by.size || options->sum || options->hist ||
	       options->under.text || options->until.text || options->slowest;
}
