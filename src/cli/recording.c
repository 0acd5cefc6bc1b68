/*
 * Calls are matched by stack pointer, so that longjmp, exceptions and dropped events leave the rest of the tree right:
 * an event ends every open call that lies deeper on the stack.
 */
#include "cli/recording.h"

#include <endian.h>
#include <stdlib.h>

#include "report/events.h"

#define DEPTH_MAX (1 << 20)
#define TAIL_CHAIN_MAX 256

static uint64_t little(const uint8_t *bytes, size_t size)
{
	uint64_t value = 0;

	while (size--)
		value = value << 8 | bytes[size];
	return value;
}

bool recording_read_header(FILE *file, struct recording *recording, struct complaint *complaint)
{
	struct recording_header header;
	size_t got = fread(&header, 1, sizeof header, file);

	if (got < sizeof header.magic || memcmp(header.magic, RECORDING_MAGIC, sizeof header.magic) != 0)
		return complain(complaint,
				got ? "not a recording of probe record" : "the file is empty, or cannot be read");
	if (got < sizeof header)
		return complain(complaint, "the recording is cut off within its header");
	if (le32toh(header.version) != RECORDING_VERSION)
		return complain(complaint, "the recording has format version %u, and this probe reads version %d",
				le32toh(header.version), RECORDING_VERSION);
	for (size_t at = sizeof header; at < le32toh(header.size) && getc(file) != EOF;)
		at++;
	recording->ns_per_tick = (double)le64toh(header.femtoseconds_per_tick) / 1e6;
	return true;
}

static struct recorded_call *open_call(const struct recorded_thread *thread, size_t from_top)
{
	size_t depth = VEC_COUNT(&thread->calls, struct recorded_call);

	return from_top < depth ? VEC_AT(&thread->calls, struct recorded_call, depth - 1 - from_top) : NULL;
}

static void end_call(struct recording *recording, struct recorded_thread *thread, uint64_t at)
{
	struct recorded_call *call = open_call(thread, 0), *parent = open_call(thread, 1);
	uint64_t ticks = MAX(at > call->start ? at - call->start : 0, call->children);

	recording->left(recording, thread, call, ticks);
	if (parent)
		parent->children += ticks;
	thread->calls.size -= sizeof *call;
}

static void abandon(struct recording *recording, struct recorded_thread *thread, size_t count)
{
	for (; count && thread->calls.size; count--)
		end_call(recording, thread, thread->ticks);
}

/* Calls at one stack pointer are a chain of tail calls, which holds a function only once. Returns its place plus 1. */
static size_t find_in_chain(const struct recorded_thread *thread, uint32_t function, uint64_t sp)
{
	const struct recorded_call *call;

	for (size_t i = 0; i < TAIL_CHAIN_MAX && (call = open_call(thread, i)) && call->sp == sp; i++)
		if (call->function == function)
			return i + 1;
	return 0;
}

static void take_call_event(struct recording *recording, struct recorded_thread *thread, uint32_t function,
			    bool is_entry, uint64_t ticks)
{
	struct recorded_call *call;
	size_t place;

	while ((call = open_call(thread, 0)) && call->sp < thread->sp)
		abandon(recording, thread, 1);
	place = find_in_chain(thread, function, thread->sp);
	abandon(recording, thread, is_entry || !place ? place : place - 1);
	thread->ticks = ticks;
	if (!is_entry) {
		if (place)
			end_call(recording, thread, ticks);
		return;
	}
	call = open_call(thread, DEPTH_MAX) ? NULL : VEC_PUSH(&thread->calls, struct recorded_call);
	if (call) {
		*call = (struct recorded_call){.function = function, .sp = thread->sp, .start = ticks};
		if (recording->entered)
			recording->entered(recording, thread, call, open_call(thread, 1));
	}
	recording->dropped += !call;
}

static bool take_events(struct recording *recording, const uint8_t *at, const uint8_t *end)
{
	struct recorded_thread *thread =
		end - at >= 4 && little(at, 4) < LANES_MAX ? &recording->threads[little(at, 4)] : NULL;
	uint64_t numbers[3];

	for (at += thread ? 4 : 0; thread && at < end;) {
		uint64_t function;

		if (!record_event_read(&at, end, numbers))
			return false;
		function = numbers[0] >> 2;
		if ((numbers[0] & 3) == RECORD_THREAD) {
			abandon(recording, thread, SIZE_MAX);
			*thread = (struct recorded_thread){numbers[1], numbers[2], 0, 0, thread->calls};
			continue;
		}
		if ((numbers[0] & 3) > RECORD_THREAD ||
		    function >= VEC_COUNT(&recording->functions, struct recorded_function) ||
		    !recording_function(recording, function)->name)
			return false;
		thread->sp += unzigzag(numbers[2]);
		take_call_event(recording, thread, function, (numbers[0] & 3) == RECORD_ENTRY,
				thread->ticks + unzigzag(numbers[1]));
	}
	return thread;
}

static bool take_function(struct recording *recording, const uint8_t *bytes, size_t size)
{
	const char *module = (const char *)bytes + 12, *name = size > 12 ? memchr(module, 0, size - 12) : NULL;
	size_t index = name ? little(bytes, 4) : FUNCTIONS_MAX, needed = (index + 1) * sizeof(struct recorded_function);
	struct recorded_function *function;

	if (!name || index >= FUNCTIONS_MAX || !memchr(name + 1, 0, (const char *)bytes + size - name - 1) ||
	    (needed > recording->functions.size &&
	     !vec_grow(&recording->functions, needed - recording->functions.size)))
		return false;
	function = recording_function(recording, index);
	if (function->module)
		return false;
	function->address = little(bytes + 4, 8);
	function->module = strndup(module, STRING_SIZE);
	function->name = function->module ? strndup(name + 1, STRING_SIZE) : NULL;
	return function->name;
}

/* A block of an unknown type is left for the versions that know it. */
static bool take_block(struct recording *recording, uint32_t type, const uint8_t *bytes, size_t size)
{
	if (type == BLOCK_FUNCTION)
		return take_function(recording, bytes, size);
	if (type == BLOCK_EVENTS)
		return take_events(recording, bytes, bytes + size);
	if (type == BLOCK_END && size >= 16) {
		recording->missed = little(bytes, 8);
		recording->dropped += little(bytes + 8, 8);
		recording->complete = true;
	}
	return type && !recording->complete;
}

void recording_read(FILE *file, struct recording *recording)
{
	uint8_t *bytes = malloc(BLOCK_BYTES_MAX);
	struct block_header header;

	while (bytes && fread(&header, sizeof header, 1, file) == 1 && le32toh(header.size) <= BLOCK_BYTES_MAX) {
		size_t got = fread(bytes, 1, le32toh(header.size), file);

		if (!take_block(recording, le32toh(header.type), bytes, got))
			break;
		if (recording->progress)
			recording->progress(file);
	}
	for (size_t lane = 0; lane < LANES_MAX; lane++)
		abandon(recording, &recording->threads[lane], SIZE_MAX);
	free(bytes);
}

void recording_free(struct recording *recording)
{
	VEC_EACH(&recording->functions, struct recorded_function, function) {
		free(function->module);
		free(function->name);
	}
	vec_free(&recording->functions);
	for (size_t lane = 0; lane < LANES_MAX; lane++)
		vec_free(&recording->threads[lane].calls);
}
