/* The subcommands, and the words that each one takes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each has a row here, one in agent/methods/collectors.c, and one in report/views/views.c. */
enum mode {
	MODE_COUNT,
	MODE_LATENCY,
	MODE_TRACE,
	MODE_STACKS,
	MODE_HEAP,
	MODE_RECORD,
	MODE_REPORT,
	MODE_INJECT,
	MODE_LOAD,
	MODE_LIST,
	MODES
};

enum format {
	FORMAT_TEXT,
	FORMAT_JSON,
	FORMAT_FOLDED,
	FORMAT_SVG,
	FORMAT_CHROME,
	FORMAT_TREE,
	FORMAT_TABLE,
	FORMAT_PPROF,
	FORMAT_PROMETHEUS,
	FORMATS
};

/* In the order of --help. */
enum flag {
	FLAG_IF,
	FLAG_FROM,
	FLAG_UNDER,
	FLAG_BY,
	FLAG_SUM,
	FLAG_HIST,
	FLAG_UNTIL,
	FLAG_MATCH,
	FLAG_SLOWEST,
	FLAG_SHOW,
	FLAG_STACK,
	FLAG_CALLS,
	FLAG_ALLOC,
	FLAG_FREE,
	FLAG_WEIGHT,
	FLAG_LAST,
	FLAG_MIN_DURATION,
	FLAG_SINCE,
	FLAG_BEFORE,
	FLAG_RETURN,
	FLAG_ERRNO,
	FLAG_DELAY,
	FLAG_WHEN,
	FLAG_CHANCE,
	FLAG_SEED,
	FLAG_CODE,
	FLAG_TOP,
	FLAG_FORMAT,
	FLAG_OUTPUT,
	FLAG_INTERVAL,
	FLAG_PID,
	FLAG_CHILDREN,
	FLAG_DURATION,
	FLAG_WAIT,
	FLAG_TARGETS,
	FLAG_EXCLUDE,
	FLAG_TRAP,
	FLAG_HELP,
	FLAGS
};

#define BIT(n) (UINT64_C(1) << (n))

enum operands { TAKES_TARGETS, TAKES_HANDLERS, TAKES_RECORDING, TAKES_NOTHING, OPERAND_KINDS };

struct subcommand {
	const char *name;
	const char *summary, *example; /* for --help */
	enum operands operands;
	uint64_t flags, formats; /* a bit for each that it takes */

	/* It must be given one of these flags, or else `lacking` is the complaint. */
	uint64_t needs_one_of;
	const char *lacking;

	const char *refuses_go_program, *refuses_go_code; /* why, or NULL */

	bool reads_clock;
	bool needs_returns;  /* so a function that takes no return probe is skipped */
	bool counts_untimed; /* except that an inlined copy is counted */
	bool takes_markers;  /* and a marker is taken as a moment */
	bool likes_returns;  /* but without one, a function that a target names is seen at its entry */
	bool reads_values;   /* even with no filter */
	bool shows_values;
	bool keeps_spec_values; /* those of a target that has a spec, and no others */
	bool names_callers;	/* so every module's file is needed */
	bool acts_at_entry;	/* so its filter cannot wait for the result */
	bool only_plans;       /* it patches nothing, and ends once it has looked; with no process, it looks at files */
	bool prints_to_stdout; /* no program's output is in the way */
};

extern const struct subcommand subcommands[MODES];
