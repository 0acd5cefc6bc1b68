/* probe report: a recording as a call tree, a table, folded stacks, a flame graph or a Chrome trace. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/cli.h"
#include "cli/recording.h"
#include "report/calltree.h"
#include "report/clock.h"

#define PROGRESS_EVERY_NS 200000000
#define INDENT_MAX 60
#define HEADING "     total      self       calls  function\n"

struct totals {
	uint32_t function;
	uint32_t name; /* in the tree */
	uint64_t calls, total, self;
};

static struct view {
	struct recording recording;
	struct out out;
	enum format format;
	struct calltree tree;
	struct vec totals; /* by function */
	struct map depths; /* how often each thread has each function open, so that recursion counts once in a total */
	bool started;
} view;

static uint64_t to_ns(uint64_t ticks)
{
	return (uint64_t)MIN((double)ticks * view.recording.ns_per_tick + 0.5, 1e19);
}

static struct totals *totals_of(uint32_t function)
{
	size_t needed = (function + 1) * sizeof(struct totals);

	if (needed > view.totals.size && !vec_grow(&view.totals, needed - view.totals.size))
		exit(die("out of memory"));
	return VEC_AT(&view.totals, struct totals, function);
}

static void enter_tree(struct recording *recording, const struct recorded_thread *thread, struct recorded_call *call,
		       const struct recorded_call *parent)
{
	const struct recorded_function *function = recording_function(recording, call->function);
	struct totals *totals = totals_of(call->function);

	(void)thread;
	if (!totals->name)
		totals->name = calltree_function(&view.tree, function->module, function->name);
	call->node = calltree_child(&view.tree, parent ? parent->node : 0, totals->name);
}

static void leave_tree(struct recording *recording, const struct recorded_thread *thread,
		       const struct recorded_call *call, uint64_t ticks)
{
	(void)recording;
	(void)thread;
	calltree_node(&view.tree, call->node)->calls++;
	calltree_node(&view.tree, call->node)->self += ticks - call->children;
}

static uint64_t *depth_of(const struct recorded_thread *thread, uint32_t function)
{
	uint64_t *depth = map_put(&view.depths, (uint64_t)(thread - view.recording.threads + 1) << 32 | function);

	if (!depth)
		exit(die("out of memory"));
	return depth;
}

static void enter_table(struct recording *recording, const struct recorded_thread *thread, struct recorded_call *call,
			const struct recorded_call *parent)
{
	(void)recording;
	(void)parent;
	++*depth_of(thread, call->function);
}

static void leave_table(struct recording *recording, const struct recorded_thread *thread,
			const struct recorded_call *call, uint64_t ticks)
{
	struct totals *totals = totals_of(call->function);

	(void)recording;
	totals->function = call->function;
	totals->calls++;
	totals->self += ticks - call->children;
	totals->total += --*depth_of(thread, call->function) ? 0 : ticks;
}

static void leave_chrome(struct recording *recording, const struct recorded_thread *thread,
			 const struct recorded_call *call, uint64_t ticks)
{
	const struct recorded_function *function = recording_function(recording, call->function);
	uint64_t start = to_ns(call->start), length = to_ns(call->start + ticks) - start;

	out_printf(&view.out,
		   "%s\n{\"ph\":\"X\",\"pid\":%u,\"tid\":%u,\"ts\":%" PRIu64 ".%03" PRIu64 ",\"dur\":%" PRIu64
		   ".%03" PRIu64 ",\"cat\":\"",
		   view.started ? "," : "", thread->pid, thread->tid, start / 1000, start % 1000, length / 1000,
		   length % 1000);
	out_name(&view.out, AS_JSON, function->module);
	out_printf(&view.out, "\",\"name\":\"");
	out_name(&view.out, AS_JSON, function->name);
	out_printf(&view.out, "\"}");
	out_flush_if_full(&view.out);
	view.started = true;
}

static void print_columns(uint64_t total_ns, uint64_t self_ns, uint64_t calls)
{
	out_duration(&view.out, 10, (double)total_ns);
	out_duration(&view.out, 10, (double)self_ns);
	out_printf(&view.out, "%12" PRIu64 "  ", calls);
}

static int by_falling_total(const void *a, const void *b)
{
	return COMPARE(((const struct totals *)b)->total, ((const struct totals *)a)->total);
}

static void print_table(void)
{
	bool json = view.format == FORMAT_JSON;

	vec_sort(&view.totals, sizeof(struct totals), by_falling_total);
	out_printf(&view.out, json ? "{\"version\":1,\"functions\":[" : HEADING);
	VEC_EACH(&view.totals, const struct totals, totals) {
		const struct recorded_function *function = recording_function(&view.recording, totals->function);

		if (totals->calls && json) {
			out_printf(&view.out, view.started ? ",{" : "{");
			out_json_names(&view.out, function->module, function->name);
			out_printf(&view.out,
				   ",\"address\":\"0x%" PRIx64 "\",\"calls\":%" PRIu64 ",\"total_ns\":%" PRIu64
				   ",\"self_ns\":%" PRIu64 "}",
				   function->address, totals->calls, to_ns(totals->total), to_ns(totals->self));
			view.started = true;
		} else if (totals->calls) {
			print_columns(to_ns(totals->total), to_ns(totals->self), totals->calls);
			out_function(&view.out, function->module, function->name);
			out_printf(&view.out, "\n");
		}
		out_flush_if_full(&view.out);
	}
	if (json)
		out_printf(&view.out, "],\"missed\":%" PRIu64 ",\"dropped\":%" PRIu64 ",\"complete\":%s}\n",
			   view.recording.missed, view.recording.dropped, view.recording.complete ? "true" : "false");
}

static void print_indented(void)
{
	size_t depth = 0;

	out_printf(&view.out, HEADING);
	for (uint32_t at = 0; (at = calltree_next(&view.tree, at, true, &depth));) {
		const struct node *node = calltree_node(&view.tree, at);

		print_columns(node->total, node->self, node->calls);
		out_printf(&view.out, depth > INDENT_MAX ? "%*s[%zu] " : "%*s", 2 * (int)(MIN(depth, INDENT_MAX) - 1),
			   "", depth);
		out_name(&view.out, AS_TEXT, calltree_text(&view.tree, node->name));
		out_printf(&view.out, "\n");
		out_flush_if_full(&view.out);
	}
}

static void print_tree(const char *path)
{
	VEC_EACH(&view.tree.nodes, struct node, node)
		node->self = to_ns(node->self);
	if (!calltree_finish(&view.tree))
		view.out.error = ENOMEM;
	else if (view.format == FORMAT_FOLDED)
		calltree_print_folded(&view.tree, &view.out);
	else if (view.format == FORMAT_SVG)
		calltree_print_svg(&view.tree, &view.out, file_name(path), true);
	else
		print_indented();
}

static void show_progress(FILE *file)
{
	static uint64_t due;
	struct stat status;

	if (due && clock_ns() >= due && fstat(fileno(file), &status) == 0 && status.st_size)
		fprintf(stderr, "\rprobe: reading, %d%%\r", (int)(ftello(file) * 100 / status.st_size));
	if (clock_ns() >= due)
		due = clock_ns() + PROGRESS_EVERY_NS;
}

static void print_notes(FILE *file, const char *path)
{
	if (!view.recording.complete)
		die("%s is cut off or damaged; this is what it holds up to there", path);
	else if (getc(file) != EOF)
		die("%s goes on past the end of its recording, and the rest is not shown", path);
	if (view.recording.missed || view.recording.dropped)
		die("while recording, %" PRIu64 " hits were missed and %" PRIu64 " events dropped",
		    view.recording.missed, view.recording.dropped);
	if (view.tree.full)
		die("some call paths are cut short, since a tree holds at most %d; --format table has no such limit",
		    CALLTREE_NODES_MAX);
}

static void read_and_print(FILE *file, const char *path)
{
	bool as_table = view.format == FORMAT_TABLE || view.format == FORMAT_JSON,
	     as_chrome = view.format == FORMAT_CHROME;

	view.recording.entered = as_table ? enter_table : as_chrome ? NULL : enter_tree;
	view.recording.left = as_table ? leave_table : as_chrome ? leave_chrome : leave_tree;
	view.recording.progress = isatty(STDERR_FILENO) ? show_progress : NULL;
	if (as_chrome)
		out_printf(&view.out, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
	recording_read(file, &view.recording);
	if (view.recording.progress)
		fputs("\033[K", stderr);
	if (as_chrome)
		out_printf(&view.out, "\n]}\n");
	else if (as_table)
		print_table();
	else
		print_tree(path);
	out_flush(&view.out);
}

int run_report(const struct options *options)
{
	FILE *file = strcmp(options->file, "-") == 0 ? stdin : fopen(options->file, "re");
	struct complaint complaint;
	int status = FAILURE;

	if (!file)
		return die("%s: %s", options->file, strerror(errno));
	view.format = options->format;
	if (!recording_read_header(file, &view.recording, &complaint)) {
		die("%s: %s", options->file, complaint.text);
	} else if (options->output && same_file(descriptor_id(fileno(file)), file_id(options->output))) {
		die("%s: the report would overwrite its recording", options->output);
	} else if (open_output(options, STDOUT_FILENO, &view.out)) {
		begin_output();
		view.out.error = calltree_start(&view.tree) ? 0 : ENOMEM;
		if (!view.out.error)
			read_and_print(file, options->file);
		print_notes(file, options->file);
		status = view.out.error ? die("cannot write the report: %s", strerror(view.out.error)) : 0;
	}
	fclose(file);
	recording_free(&view.recording);
	return status;
}
