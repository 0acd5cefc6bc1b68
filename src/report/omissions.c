#include "report/omissions.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "formats/aliases.h"
#include "formats/doubts.h"
#include "formats/unprobed.h"
#include "report/errno_origin.h"

#define SKIPPED_SHOWN 5

struct omission {
	const char *module, *name, *reason;
};

/* Targets come first, then functions. */
static size_t omission_count(const struct reporter *reporter)
{
	return options_spec_count(reporter->options) + LOAD(reporter->catalog->function_count);
}

static bool omission_at(const struct reporter *reporter, size_t index, struct omission *omission)
{
	size_t targets = options_spec_count(reporter->options);
	const struct listed_function *function;

	if (index < targets) {
		const struct target_state *target = &reporter->catalog->targets[index];
		const char *fault = LOAD(target->fault);

		*omission = (struct omission){"", VEC_AT(&reporter->options->specs, struct spec, index)->text,
					      fault ? fault : "a target had no match in any module that was loaded"};
		return !target->matched || target->is_partial;
	}
	if (!LOAD(reporter->catalog->functions[index - targets].reason))
		return false;
	function = catalog_named(reporter->catalog, index - targets);
	*omission = (struct omission){function->module, function->name, function->reason};
	return true;
}

size_t omissions_skipped(const struct reporter *reporter)
{
	struct omission omission;
	size_t count = 0;

	for (size_t i = 0; i < omission_count(reporter); i++)
		count += omission_at(reporter, i, &omission);
	return count;
}

/* A recording's events are not looked into, and a filter may hide a call. */
static bool is_surely_uncalled(const struct options *options, const struct listed_function *function)
{
	return (options->mode == MODE_LATENCY || options->mode == MODE_TRACE) && !options->filter &&
	       !options->from.text && !options->under.text && !options->until.text && !function->was_called;
}

struct vec omissions_doubts(const struct reporter *reporter, struct out *out)
{
	struct vec list = {0};

	for (uint32_t i = 0; i < LOAD(reporter->catalog->function_count); i++) {
		const struct listed_function *function = &reporter->catalog->functions[i];
		struct doubted entry = {function->module, NULL, LOAD(function->doubt)};

		if (!entry.reason && !is_surely_uncalled(reporter->options, function))
			entry.reason = LOAD(function->doubt_if_called);
		if (!entry.reason)
			continue;
		entry.name = catalog_named(reporter->catalog, i)->name;
		if (!vec_append(&list, &entry, sizeof entry))
			out->error = ENOMEM;
	}
	return list;
}

static void entry_only_text(const struct reporter *reporter, struct out *out)
{
	for (uint32_t i = 0; i < LOAD(reporter->catalog->function_count); i++) {
		const struct listed_function *function = &reporter->catalog->functions[i];

		if (!LOAD(function->entry_only))
			continue;
		out_printf(out, "probe: ");
		out_function(out, function->module, catalog_named(reporter->catalog, i)->name);
		out_printf(out, " is shown without its returns: %s\n", function->entry_only);
	}
}

static void dropped_values_text(const struct reporter *reporter, struct out *out)
{
	const struct listed_function *function;

	if (!reporter->lacks_values)
		return;
	function = catalog_named(reporter->catalog, reporter->lacks_values - 1);
	out_printf(out, "probe: some values are missing, first in ");
	out_function(out, function->module, function->name);
	out_printf(out, ": the compiler has optimised them away, or has not said where they are\n");
}

static void unknown_errnos_text(const struct reporter *reporter, struct out *out)
{
	for (uint32_t i = 0; reporter->errno_habits.count && i < LOAD(reporter->catalog->function_count); i++) {
		const struct listed_function *function = &reporter->catalog->functions[i];
		uint64_t calls = errno_unknown_origins(reporter, i);

		if (!calls)
			continue;
		out_printf(out, "probe: %" PRIu64 " failed call%s of ", calls, plural(calls));
		out_function(out, function->module, function->name);
		out_printf(out, " showed no error number: it was left as it was, or set to the same\n");
	}
}

void omissions_json(struct reporter *reporter)
{
	struct out *out = &reporter->out;
	struct vec doubts = omissions_doubts(reporter, out);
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
	out_printf(out, "]");
	doubts_json(&doubts, out);
	vec_free(&doubts);
	if (reporter->undecided)
		out_printf(out, ",\"undecided\":%" PRIu64, reporter->undecided);
	unprobed_json(&reporter->unprobed, out);
	out_printf(out, ",\"missed\":%" PRIu64 ",\"dropped\":%" PRIu64 "}\n", reporter->missed, reporter->dropped);
}

/* A table has them in its rows, but metrics do not. */
static void shared_code_text(const struct reporter *reporter, struct out *out)
{
	bool has_rows = reporter->view->is_table && reporter->catalog->options->format != FORMAT_PROMETHEUS;

	for (uint32_t i = 0; !has_rows && i < LOAD(reporter->catalog->function_count); i++) {
		const struct listed_function *function = &reporter->catalog->functions[i];

		if (!function->exact || !has_aliases_for_text(LOAD(function->aliases), function->name))
			continue;
		out_printf(out, "probe: ");
		out_function(out, function->module, function->name);
		out_printf(out, " is the same code as ");
		aliases_text(out, function->aliases, function->name);
		out_printf(out, ", whose calls are among its own\n");
	}
}

void omissions_text(struct reporter *reporter, struct out *out)
{
	uint64_t missed = reporter->missed, dropped = reporter->dropped;
	struct omission omission;
	const char *lists_all = reporter->view->lists_skipped;
	struct vec doubts = omissions_doubts(reporter, out);
	size_t skipped = 0;

	for (size_t i = 0; i < omission_count(reporter); i++) {
		bool is_target = i < options_spec_count(reporter->options);

		if (!omission_at(reporter, i, &omission) || (!is_target && ++skipped > SKIPPED_SHOWN && lists_all))
			continue;
		out_printf(out, is_target ? "probe: " : "probe: skipped ");
		if (!is_target) {
			out_function(out, omission.module, omission.name);
			out_printf(out, ": ");
		}
		out_name(out, AS_TEXT, omission.reason);
		out_printf(out, "\n");
	}
	if (skipped > SKIPPED_SHOWN && lists_all)
		out_printf(out, "probe: skipped %zu more; %s lists them all\n", skipped - SKIPPED_SHOWN, lists_all);
	if (reporter->options->from.text && !reporter->catalog->has_from_module) {
		out_printf(out, "probe: --from: no module named ");
		out_name(out, AS_TEXT, reporter->options->from.module.text);
		out_printf(out, " was loaded\n");
	}
	doubts_text(&doubts, out, lists_all ?: "--format json");
	vec_free(&doubts);
	entry_only_text(reporter, out);
	dropped_values_text(reporter, out);
	unknown_errnos_text(reporter, out);
	shared_code_text(reporter, out);
	unprobed_text(&reporter->unprobed, out);
	if (reporter->undecided)
		out_printf(out, "probe: %" PRIu64 " call%s never seen to end, so the filter could not decide\n",
			   reporter->undecided, reporter->undecided == 1 ? " was" : "s were");
	if (missed)
		out_printf(out,
			   "probe: missed %" PRIu64 " hit%s, which came inside another hit, past a limit, on a small "
			   "signal stack, from a call that changed threads, or from the code of a runtime that walks "
			   "its stack\n",
			   missed, plural(missed));
	if (dropped)
		out_printf(out, "probe: dropped %" PRIu64 " event%s, for which there was no room\n", dropped,
			   plural(dropped));
}
