#include "query/subcommands.h"

#define EVERYWHERE (BIT(FLAG_HELP) | BIT(FLAG_OUTPUT))
#define ON_A_PROCESS (BIT(FLAG_PID) | BIT(FLAG_CHILDREN) | BIT(FLAG_DURATION))
#define WITH_TARGETS (BIT(FLAG_TARGETS) | BIT(FLAG_EXCLUDE) | BIT(FLAG_TRAP))
#define FILTERING (BIT(FLAG_IF) | BIT(FLAG_FROM) | BIT(FLAG_UNDER))
#define PROBING (EVERYWHERE | ON_A_PROCESS | WITH_TARGETS | BIT(FLAG_WAIT) | FILTERING)
#define GROUPING (BIT(FLAG_BY) | BIT(FLAG_SUM) | BIT(FLAG_TOP))
#define PAIRING (BIT(FLAG_UNTIL) | BIT(FLAG_MATCH))
#define SELECTING (BIT(FLAG_TOP) | BIT(FLAG_EXCLUDE) | BIT(FLAG_MIN_DURATION) | BIT(FLAG_SINCE) | BIT(FLAG_BEFORE))
#define INJECTING \
	(BIT(FLAG_RETURN) | BIT(FLAG_ERRNO) | BIT(FLAG_WHEN) | BIT(FLAG_CHANCE) | BIT(FLAG_SEED) | BIT(FLAG_DELAY))

#define TEXT_OR_JSON (BIT(FORMAT_TEXT) | BIT(FORMAT_JSON))
#define GRAPHS (BIT(FORMAT_FOLDED) | BIT(FORMAT_SVG))

/* clang-format off */
const struct subcommand subcommands[MODES] = {
	[MODE_COUNT] = {
		.name = "count",
		.summary = "calls per function",
		.example = "probe count malloc --by size --top 5 -- python3 -c pass",
		.flags = PROBING | BIT(FLAG_FORMAT) | BIT(FLAG_INTERVAL) | GROUPING | BIT(FLAG_HIST),
		.formats = TEXT_OR_JSON | BIT(FORMAT_PROMETHEUS),
	},
	[MODE_LATENCY] = {
		.name = "latency",
		.summary = "calls, total time, percentiles and a histogram",
		.example = "probe latency processCommand -i 1 -p $(pidof redis-server)",
		.flags = PROBING | BIT(FLAG_FORMAT) | BIT(FLAG_INTERVAL) | GROUPING | PAIRING | BIT(FLAG_SLOWEST),
		.formats = TEXT_OR_JSON | BIT(FORMAT_PROMETHEUS),
		.reads_clock = true,
		.needs_returns = true,
		.counts_untimed = true,
	},
	[MODE_TRACE] = {
		.name = "trace",
		.summary = "one line a call, with arguments and result",
		.example = "probe trace 'libc:*' --from grep -- grep root /etc/passwd",
		.flags = PROBING | BIT(FLAG_FORMAT) | BIT(FLAG_SHOW) | BIT(FLAG_CALLS) | BIT(FLAG_STACK),
		.formats = TEXT_OR_JSON,
		.reads_clock = true,
		.likes_returns = true,
		.shows_values = true,
		.reads_values = true,
	},
	[MODE_STACKS] = {
		.name = "stacks",
		.summary = "callers, ranked",
		.example = "probe stacks malloc --format svg -o malloc.svg -- sqlite3 :memory: 'select 1'",
		.flags = PROBING | BIT(FLAG_FORMAT) | BIT(FLAG_TOP) | BIT(FLAG_SUM),
		.formats = TEXT_OR_JSON | GRAPHS | BIT(FORMAT_PPROF),
		.names_callers = true,
	},
	[MODE_HEAP] = {
		.name = "heap",
		.summary = "allocations, the peak and leaks, by stack",
		.example = "probe heap --weight peak -- sqlite3 :memory: 'select 1'",
		.operands = TAKES_NOTHING,
		.flags = EVERYWHERE | ON_A_PROCESS | BIT(FLAG_WAIT) | BIT(FLAG_FORMAT) |
			 BIT(FLAG_INTERVAL) | BIT(FLAG_TOP) | BIT(FLAG_ALLOC) | BIT(FLAG_FREE) | BIT(FLAG_WEIGHT),
		.formats = TEXT_OR_JSON | GRAPHS | BIT(FORMAT_PPROF),
		.refuses_go_program = "it is a Go program, whose collector frees memory with no call that could be probed",
		.refuses_go_code = "it is Go code, whose collector frees memory with no call that could be probed",
		.shows_values = true,
		.names_callers = true,
	},
	[MODE_RECORD] = {
		.name = "record",
		.summary = "every call, into a file",
		.example = "probe record '*' -o grep.rec -- grep root /etc/passwd",
		.flags = PROBING | BIT(FLAG_LAST),
		.needs_one_of = BIT(FLAG_OUTPUT),
		.lacking = "record needs -o FILE",
		.reads_clock = true,
		.needs_returns = true,
		.takes_markers = true,
		.keeps_spec_values = true,
	},
	[MODE_REPORT] = {
		.name = "report",
		.summary = "reads a recording back",
		.example = "probe report grep.rec --format chrome -o grep.json",
		.operands = TAKES_RECORDING,
		.flags = EVERYWHERE | BIT(FLAG_FORMAT) | SELECTING,
		.formats = TEXT_OR_JSON | GRAPHS | BIT(FORMAT_CHROME) | BIT(FORMAT_TREE) | BIT(FORMAT_TABLE) |
			   BIT(FORMAT_PPROF),
		.prints_to_stdout = true,
	},
	[MODE_INJECT] = {
		.name = "inject",
		.summary = "fails or delays calls",
		.example = "probe inject libc:write --return -1 --errno ENOSPC --when 1 -- grep root /etc/passwd",
		.flags = PROBING | BIT(FLAG_FORMAT) | INJECTING,
		.formats = TEXT_OR_JSON,
		.needs_one_of = BIT(FLAG_RETURN) | BIT(FLAG_DELAY),
		.lacking = "inject needs --return or --delay",
		.refuses_go_code = "it is Go code, where a made-up result could mislead the collector, and a delay would hold it up",
		.reads_values = true,
		.acts_at_entry = true,
	},
	[MODE_LOAD] = {
		.name = "load",
		.summary = "runs your own C handlers",
		.example = "probe load ./handlers.so -- sqlite3 :memory: 'select 1'",
		.operands = TAKES_HANDLERS,
		.refuses_go_program = "it is a Go program, whose small and moving stacks C handlers cannot run on",
		.flags = EVERYWHERE | ON_A_PROCESS | BIT(FLAG_WAIT),
	},
	[MODE_LIST] = {
		.name = "list",
		.summary = "what matches, and how it would be patched",
		.example = "probe list --code libc:getppid -- true",
		.flags = EVERYWHERE | ON_A_PROCESS | WITH_TARGETS | BIT(FLAG_FORMAT) | BIT(FLAG_CODE),
		.formats = TEXT_OR_JSON,
		.only_plans = true,
		.prints_to_stdout = true,
	},
};
/* clang-format on */
