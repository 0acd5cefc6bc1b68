/* Whole ELF files, read as `probe list` reads them: functions, symbols and markers, and then the plan of every site. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/api/transaction.h"
#include "core/modules/demangle.h"
#include "core/modules/dynamic.h"
#include "core/modules/file_module.h"
#include "core/modules/find_functions.h"
#include "core/modules/functions.h"
#include "core/modules/module_list.h"
#include "core/modules/symbols.h"
#include "core/modules/usdt.h"
#include "core/probes/probe.h"
#include "fuzz.h"
#include "source/go/calls.h"
#include "source/go/copies.h"
#include "source/go/frames.h"

static char path[64];

/* Strings are read to their ends, so that one that has none is seen. */
static void read_string(const char *text)
{
	static volatile size_t length __attribute__((unused));

	length = text ? strlen(text) : 0;
}

static void write_input(const uint8_t *data, size_t size)
{
	static int fd = -1;

	if (fd < 0) {
		fd = memfd_create("input", 0);
		snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
	}
	if (ftruncate(fd, (off_t)size) || pwrite(fd, data, size, 0) != (ssize_t)size)
		abort();
}

static void read_frame(void *context, const struct source_frame *frame)
{
	(void)context;
	read_string(frame->function);
	read_string(frame->file);
}

static void read_go(struct module *module)
{
	struct copies copies = {0};
	struct go_function function;

	for (uint32_t i = 0; i < module->go.count; i++) {
		const struct go_call *call;

		if (!go_function_get(&module->go, i, &function))
			continue;
		go_frames_at(module, function.start + i % (function.end - function.start), read_frame, NULL);
		call = go_call_at(module, function.start);
		if (call)
			call->convention.argument(&call->convention, i % 4, true);
		nodes_forget();
	}
	find_go_function_copies(module, "main.T.M", true, &copies);
	find_go_line_copies(module, "main.go", 5, &copies);
	vec_free(&copies.list);
}

static int read_module(void *context)
{
	struct module *module = context;
	struct marker_note note;
	struct marker marker;
	int error = functions_load(module);

	if (error)
		return error;
	EACH_FUNCTION(module, function) {
		if (function_before(module, function_start(module, function)) != function)
			abort();
		function_scan(module, function, NULL, NULL);
		function_dead_after(module, function);
	}
	for (uint32_t number = 1; number < symbol_count(module); number++) {
		struct symbol symbol = symbol_get(module, number);

		read_string(demangle_source(symbol.name));
		read_string(demangle_parameters(symbol.name));
		symbol_find(module, symbol.name, 0);
		if (symbol.exported)
			read_string(dynamic_version(module, number));
	}
	for (struct bytes notes = module->file.markers; marker_next(&notes, &note);)
		marker_prepare(module, &note, &marker);
	read_go(module);
	return 0;
}

static void plan(const char *pattern)
{
	struct probe_opts opts = PROBE_OPTS(.flags = PROBE_DISABLED);
	struct probe_site site = {.size = sizeof site};
	struct probe *probe;
	char target[128];

	snprintf(target, sizeof target, "%s:%s", path, pattern);
	if (probe_attach(target, &opts, &probe))
		return;
	for (size_t i = 0; probe_get_site(probe, i, &site) == 0; i++) {
		read_string(site.name);
		read_string(site.reason);
	}
	if (probe_detach(probe))
		abort();
}

/* The command keeps such a module for good. */
static int remove_module(void *context)
{
	struct module *module = context, **link = &modules;

	while (*link != module)
		link = &(*link)->next;
	*link = module->next;
	probes_forget_module(module);
	munmap((void *)module->low, module->high - module->low);
	module_free(module);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct module *module;

	write_input(data, size);
	if (module_add_file(path, &module))
		return 0;
	transaction_run(read_module, module);
	plan("*");
	plan("usdt:*:*");
	if (transaction_run(remove_module, module))
		abort();
	return 0;
}
