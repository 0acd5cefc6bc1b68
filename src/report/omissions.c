/* Says what a report leaves out: targets that never matched, skipped functions, missed hits and dropped events. */
#include <inttypes.h>
#include <stdio.h>

#include "report/reporter.h"

#define SKIPPED_SHOWN 5

struct omission {
	char module[STRING_SIZE], name[STRING_SIZE], reason[STRING_SIZE];
};

/* Targets come first, then functions. */
static size_t omission_count(const struct reporter *reporter)
{
	return options_spec_count(reporter->options) + session_function_count(reporter->session);
}

static bool omission_at(const struct reporter *reporter, size_t index, struct omission *omission)
{
	const struct session *session = reporter->session;
	size_t targets = options_spec_count(reporter->options);
	const struct shared_function *function;

	if (index < targets) {
		bool matched = session->shared->targets[index].matched;

		session_string(session, session->shared->targets[index].fault, omission->reason);
		omission->module[0] = omission->name[0] = 0;
		strncat(omission->name, VEC_AT(&reporter->options->specs, struct spec, index)->text, STRING_SIZE - 1);
		if (!matched && !omission->reason[0])
			snprintf(omission->reason, STRING_SIZE, "%.200s: no match in any module that was loaded",
				 omission->name);
		return !matched || session->shared->targets[index].crowded;
	}
	function = &session->shared->functions[index - targets];
	if (!function->ready || !function->reason)
		return false;
	session_string(session, function->module, omission->module);
	session_string(session, function->name, omission->name);
	session_string(session, function->reason, omission->reason);
	return true;
}

void omissions_json(struct reporter *reporter)
{
	struct out *out = &reporter->out;
	struct omission omission;
	const char *comma = "";

	out_printf(out, ",\"skipped\":[");
	for (size_t i = 0; i < omission_count(reporter); i++) {
		if (!omission_at(reporter, i, &omission))
			continue;
		out_printf(out, "%s{", comma);
		out_json_names(out, omission.module, omission.name);
		out_printf(out, ",\"reason\":\"");
		out_name(out, AS_JSON, omission.reason);
		out_printf(out, "\"}");
		comma = ",";
	}
	out_printf(out, "],\"missed\":%" PRIu64 ",\"dropped\":%" PRIu64 "}\n", reporter->session->shared->missed,
		   reporter->session->shared->dropped + reporter->lost);
}

void omissions_text(struct reporter *reporter, struct out *out)
{
	uint64_t missed = reporter->session->shared->missed,
		 dropped = reporter->session->shared->dropped + reporter->lost;
	struct omission omission;
	enum mode mode = reporter->options->mode;
	size_t skipped = 0;

	for (size_t i = 0; i < omission_count(reporter); i++) {
		bool is_target = i < options_spec_count(reporter->options);

		if (!omission_at(reporter, i, &omission) || (!is_target && ++skipped > SKIPPED_SHOWN && mode != LIST))
			continue;
		out_printf(out, is_target ? "probe: " : "probe: skipped ");
		if (!is_target) {
			out_function(out, omission.module, omission.name);
			out_printf(out, ": ");
		}
		out_name(out, AS_TEXT, omission.reason);
		out_printf(out, "\n");
	}
	if (skipped > SKIPPED_SHOWN && mode != LIST)
		out_printf(out, "probe: skipped %zu more; %s--format json lists them all\n", skipped - SKIPPED_SHOWN,
			   mode == STACKS		     ? "count "
			   : mode == TRACE || mode == RECORD ? "latency "
							     : "");
	if (missed)
		out_printf(out,
			   "probe: missed %" PRIu64 " hits, which came inside another hit, past a limit, or from the "
			   "generated code of V8 or a JVM\n",
			   missed);
	if (dropped)
		out_printf(out, "probe: dropped %" PRIu64 " events, for which there was no room\n", dropped);
}
