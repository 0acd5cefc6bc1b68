#include "preload/collector.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "preload/capture.h"
#include "preload/lanes.h"
#include "report/sites.h"

#define POINTS_BYTES (FUNCTIONS_MAX * sizeof(struct point))

struct collector collectors[COLLECTORS_MAX];

/* A probe's data, as its callbacks see it. */
struct watch {
	struct collector *collector;
	struct probe *probe;
	uint16_t spec;
	bool entry_only;
};

bool collector_read_options(struct collector *collector, struct complaint *complaint)
{
	const struct shared *shared = collector->session.shared;

	if (shared->words > NAMES_BYTES || shared->words_size > NAMES_BYTES - shared->words ||
	    !vec_append(&collector->word_text, shared->names + shared->words, shared->words_size) ||
	    !vec_grow(&collector->word_text, 1) ||
	    !words_list(collector->word_text.data, shared->words_size, &collector->words))
		return complain(complaint, "cannot read the session's options");
	return options_parse(collector->words.data, &collector->options, complaint);
}

/* When targets overlap, the first has the function. */
static int on_match(struct probe_site *site, void *data)
{
	const struct watch *watch = data;
	struct collector *collector = watch->collector;
	int function = sites_admit(&collector->session, &collector->options, watch->spec, site);
	struct point *point = function < 0 ? NULL : &collector->points[function], fresh;

	if (!point || (point->taken && point->spec != watch->spec))
		return 0;
	/* Hits may be reading it, if the same function is loaded twice, so it never holds half a value. */
	fresh = (struct point){collector, function,	    collector->generation, watch->spec, collector - collectors,
			       true,	  watch->entry_only};
	record_prepare(&fresh);
	*point = fresh;
	site->data = point;
	site->counter = function;
	return 1;
}

static void on_site(const struct probe_site *site, void *data)
{
	sites_note(&((struct watch *)data)->collector->session, site);
}

static struct probe_opts opts_for(struct collector *collector, const struct spec *spec, struct watch *watch)
{
	const struct options *options = &collector->options;
	struct probe_opts opts = PROBE_OPTS(.data = watch, .on_match = on_match, .on_site = on_site,
					    .missed = &collector->session.shared->missed);
	bool returns =
		options->mode == LATENCY || options->mode == RECORD || (spec->filter && spec->filter->needs_return);

	opts.flags = (options->mode == LIST ? PROBE_DISABLED : PROBE_PENDING) | (options->trap ? PROBE_FORCE_TRAP : 0);
	if (options->mode == LIST || (options->mode == COUNT && !spec->filter)) {
		opts.thread_counters = options->mode == COUNT ? count_array : NULL;
		opts.counters_data = collector;
	} else if (options->mode == LATENCY && !spec->filter) {
		opts.on_entry = latency_entry;
		opts.on_return = latency_return;
		opts.call_data_size = sizeof(uint64_t);
	} else if (options->mode == RECORD && !spec->filter && !collector->drain) {
		opts.on_entry = record_entry;
		opts.on_return = record_return;
	} else {
		opts.on_entry = call_entry;
		opts.on_return = returns || (options->mode == TRACE && !watch->entry_only) ? call_return : NULL;
		opts.call_data_size = call_data_size;
	}
	return opts;
}

static int attach(struct collector *collector, const struct spec *spec, struct watch *watch)
{
	struct probe_opts opts;
	int error;

	/* Only a function has a return. */
	watch->entry_only = spec->target.provider.text || spec->target.offset;
	opts = opts_for(collector, spec, watch);
	error = probe_attach(spec->text, &opts, &watch->probe);
	if ((error != -ENOTSUP && error != -EINVAL) || collector->options.mode != TRACE || watch->entry_only)
		return error;
	watch->entry_only = true;
	opts = opts_for(collector, spec, watch);
	return probe_attach(spec->text, &opts, &watch->probe);
}

/* A pending probe does not say why nothing matches yet, so one that is not pending is asked. */
static void explain_waiting(struct collector *collector, const struct spec *spec, size_t index)
{
	struct probe_opts opts = PROBE_OPTS(.flags = PROBE_DISABLED);
	struct probe *probe;

	if (probe_attach(spec->text, &opts, &probe))
		sites_note_fault(&collector->session, index, probe_last_error());
	else
		probe_detach(probe);
}

/* The library takes a return handler only at a function's entry, so it is asked with one. */
static bool is_inside_function(const struct spec *spec)
{
	struct probe_opts opts = PROBE_OPTS(.on_return = call_return, .flags = PROBE_DISABLED);
	struct probe *probe;
	int error;

	if (spec->target.provider.text || (spec->target.name.text && !spec->target.offset))
		return spec->target.provider.text;
	error = probe_attach(spec->text, &opts, &probe);
	if (!error)
		probe_detach(probe);
	return error == -EINVAL;
}

static bool attach_all(struct collector *collector, bool first, struct complaint *complaint)
{
	size_t count = options_spec_count(&collector->options);
	struct watch *watches = vec_grow(&collector->watches, count * sizeof *watches);

	for (size_t i = 0; watches && i < count; i++) {
		const struct spec *spec = VEC_AT(&collector->options.specs, struct spec, i);
		uint8_t *matched = &collector->session.shared->targets[i].matched, before = *matched;
		int error;

		watches[i] = (struct watch){.collector = collector, .spec = i};
		error = attach(collector, spec, &watches[i]);
		/* With no module named, the target may be meant for a program that this one starts. */
		if (error && first && (error != -ENOENT || (spec->target.module.text && count == 1)))
			return complain(complaint, "%s", probe_last_error());
		if (!error && first && collector->options.injection.returns && is_inside_function(spec))
			return complain(complaint, "%.200s: --return needs a function's entry", spec->text);
		if (error) {
			*matched = before;
			sites_note_fault(&collector->session, i, probe_last_error());
		} else if (!*matched) {
			explain_waiting(collector, spec, i);
		}
	}
	return watches || complain(complaint, "out of memory");
}

static void after_fork_in_child(void)
{
	writers_after_fork();
	remote_after_fork();
}

static void watch_forks(void)
{
	pthread_atfork(writers_before_fork, writers_after_fork, after_fork_in_child);
}

bool collector_start(struct collector *collector, bool first, struct complaint *complaint)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static uint32_t generations;
	char name[1];

	if (collector->options.mode == LOAD) {
		collector->handlers = dlopen(collector->options.file, RTLD_NOW);
		if (!collector->handlers)
			return complain(complaint, "%s", dlerror());
	}
	if (!collector->points)
		collector->points = mmap(NULL, POINTS_BYTES, PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (collector->points == MAP_FAILED) {
		collector->points = NULL;
		return complain(complaint, "out of memory");
	}
	own_pid = current_pid();
	collector->generation = ADD(generations, 1) + 1;
	stacks_start();
	capture_start();
	/* Any call registers the library's fork handlers. They must come first, to free its lock before ours run. */
	probe_symbolize(NULL, name, sizeof name);
	pthread_once(&once, watch_forks);
	return attach_all(collector, first, complaint);
}

static bool unload_handlers(void *handlers)
{
	struct link_map *map;

	return dlinfo(handlers, RTLD_DI_LINKMAP, &map) == 0 && probe_disable_module(map->l_ld) == 0 &&
	       dlclose(handlers) == 0;
}

bool collector_stop(struct collector *collector)
{
	bool quiet = !collector->handlers || unload_handlers(collector->handlers);

	VEC_EACH(&collector->watches, struct watch, watch) {
		quiet &= !watch->probe || probe_detach(watch->probe) == 0;
		watch->probe = NULL;
	}
	collector->handlers = NULL;
	if (!quiet)
		return false;
	collector->generation = 0;
	if (collector->points)
		madvise(collector->points, POINTS_BYTES, MADV_DONTNEED);
	options_free(&collector->options);
	vec_free(&collector->watches);
	vec_free(&collector->words);
	vec_free(&collector->word_text);
	return true;
}

void collector_announce(struct collector *collector, enum session_state state, const struct complaint *complaint)
{
	struct shared *shared = collector->session.shared;

	if (state == SESSION_FAILED)
		shared->failure = session_add_string(&collector->session, complaint->text, strlen(complaint->text));
	STORE(shared->state, state);
	arch_syscall(SYS_futex, (long)&shared->state, FUTEX_WAKE, INT_MAX, 0, 0, 0);
}
