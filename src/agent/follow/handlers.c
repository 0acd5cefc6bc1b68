#include "agent/follow/handlers.h"

#include "agent/collect/writer.h"
#include "agent/methods/collectors.h"
#include "agent/runtime/loader_view.h"
#include "base/print_sink.h"
#include "core/modules/symbols.h"

#define PIECE_MAX 4096

static struct collector *listener;
static print_sink **library_sink;
static int (*disable_module)(const void *);
static bool left_patches;

static void put_text(struct writer *writer, struct collector *collector, const char *text, size_t size)
{
	for (size_t at = 0; at < size && ring_make_room(writer, collector, MIN(size - at, PIECE_MAX)); at += PIECE_MAX)
		ring_put(writer, text + at, MIN(size - at, PIECE_MAX));
}

/* The agent has no mark set here, so a signal handler that prints is kept out of the ring by a flag. */
static bool take_text(const char *text, size_t size)
{
	const struct thread *thread = thread_join();
	struct collector *collector;
	struct writer *writer;
	bool is_heard;

	channels_hold();
	collector = LOAD(listener);
	is_heard = thread && collector && link_is_alive(&collector->link);
	writer = is_heard ? (struct writer *)thread_cells(&thread->hot) + collector->index : NULL;
	if (writer && __atomic_exchange_n(&writer->is_busy, true, __ATOMIC_ACQUIRE)) {
		count_dropped(collector);
	} else if (writer) {
		if (writer->lane || writer_claim(writer, collector))
			put_text(writer, collector, text, size);
		STORE(writer->is_busy, false);
	}
	channels_release();
	return is_heard;
}

void handlers_catch_output(struct collector *collector)
{
	for (struct module *module = modules; module && !library_sink; module = module->next)
		if (starts_with(module->name, "libprobe.so"))
			library_sink = (print_sink **)symbol_export(module, PRINT_SINK_NAME);
	STORE(listener, collector);
	if (library_sink)
		STORE(*library_sink, take_text);
}

const char *handlers_load(struct collector *collector)
{
	void *(*open_library)(const char *, int) = libc_export("dlopen");
	char *(*last_error)(void) = libc_export("dlerror");
	int saved_errno = *thread_errno();
	const char *why;

	probe_mute();
	/* Handlers need not say where the library is, nor link with it. */
	if (collector->link.settings.library_path)
		open_library(link_at(&collector->link, collector->link.settings.library_path), RTLD_NOW | RTLD_GLOBAL);
	collector->handlers = open_library(link_at(&collector->link, collector->link.settings.handlers_path), RTLD_NOW);
	why = collector->handlers ? NULL : last_error();
	probe_unmute();
	*thread_errno() = saved_errno;
	return why;
}

bool handlers_unload(struct collector *collector)
{
	void *(*find_symbol)(void *, const char *) = libc_export("dlsym");
	int (*close_library)(void *) = libc_export("dlclose");
	struct link_map *handlers = collector->handlers;
	int saved_errno = *thread_errno();

	if (handlers) {
		probe_mute();
		disable_module = library_sink ? find_symbol(handlers, "probe_disable_module") : NULL;
		if (!disable_module || disable_module(handlers->l_ld) == 0) {
			close_library(handlers);
			collector->handlers = NULL;
		}
		probe_unmute();
	}
	*thread_errno() = saved_errno;
	if (collector->handlers)
		return false;
	EACH_OPEN_COLLECTOR(other)
		left_patches |= handlers && disable_module && other != collector;
	SWAP_IF(listener, &collector, NULL);
	return true;
}

bool handlers_left_patches(void)
{
	return left_patches;
}

/* Any operation of the library's will do, and this one finds no probe to disable. */
void handlers_mend(void)
{
	int saved_errno = *thread_errno();

	if (!left_patches || !disable_module)
		return;
	probe_mute();
	disable_module(library_sink);
	probe_unmute();
	*thread_errno() = saved_errno;
	left_patches = false;
	EACH_OPEN_COLLECTOR(collector)
		left_patches = true;
}
