#include "core/process/snapshot.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "core/process/error.h"
#include "core/unwind/backtrace.h"

#define ADDED_MAX 8 /* the kernel merges neighbours, and then fewer calls change them */

size_t page_size;
int (*snapshot_maps_from_outside)(struct maps *maps);

static struct snapshot {
	struct maps maps, with_flags;
	int maps_error, added;
	bool has_maps, has_flags;
	bool knows_alone, alone;
	bool knows_debugged, debugged;
} current;

static uint64_t number = 1;

const struct maps *snapshot_maps(void)
{
	if (current.has_maps)
		return &current.maps;
	current.maps_error = maps_read(0, &current.maps);
	if (current.maps_error && snapshot_maps_from_outside && snapshot_maps_from_outside(&current.maps) == 0)
		current.maps_error = 0;
	current.has_maps = true;
	return &current.maps;
}

int snapshot_maps_error(void)
{
	snapshot_maps();
	return current.maps_error;
}

int snapshot_maps_fail(void)
{
	return fail(current.maps_error == -ENOENT || current.maps_error == -EACCES ? ENOTSUP : ENOMEM,
		    "cannot read /proc/self/maps: %s", strerror(-current.maps_error));
}

void snapshot_maps_changed(void)
{
	maps_free(&current.maps);
	current.has_maps = false;
	current.added = 0;
}

bool snapshot_maps_add_code(uintptr_t start, size_t size)
{
	const struct mapping *next = maps_next(&current.maps, start);
	size_t after = next ? (char *)current.maps.mappings.data + current.maps.mappings.size - (char *)next : 0;
	struct mapping *last, *place;

	if (!next || next->start < start + size || current.added == ADDED_MAX)
		return false;
	last = VEC_PUSH(&current.maps.mappings, struct mapping);
	if (!last)
		return false;
	place = last - after / sizeof *last;
	memmove(place + 1, place, after);
	*place = (struct mapping){start, start + size, .protection = PROT_READ | PROT_EXEC, .path = ""};
	current.added++;
	return true;
}

bool snapshot_has_flag(uintptr_t address, const char *flag)
{
	if (!current.has_flags)
		maps_read_with_flags(0, &current.with_flags);
	current.has_flags = true;
	return mapping_has_flag(maps_find(&current.with_flags, address), flag);
}

bool snapshot_is_alone(void)
{
	if (!current.knows_alone)
		current.alone = is_only_thread() && !is_in_signal_handler();
	current.knows_alone = true;
	return current.alone;
}

void snapshot_deny_alone(void)
{
	current.knows_alone = true;
	current.alone = false;
}

static bool is_debugged(void)
{
	struct vec text = {0};
	pid_t tracer = 0;
	bool debugged;

	if (read_thread_file(0, gettid(), "status", &text) == 0)
		tracer = (pid_t)strtol(status_field(text.data, "TracerPid"), NULL, 10);
	debugged = tracer && read_thread_file(tracer, tracer, "comm", &text) == 0 &&
		   (strstr(text.data, "gdb") || strstr(text.data, "lldb"));
	vec_free(&text);
	return debugged;
}

bool snapshot_is_debugged(void)
{
	if (!current.knows_debugged)
		current.debugged = is_debugged();
	current.knows_debugged = true;
	return current.debugged;
}

uint64_t snapshot_number(void)
{
	return number;
}

void snapshot_discard(void)
{
	maps_free(&current.maps);
	maps_free(&current.with_flags);
	current = (struct snapshot){0};
	number++;
}
