#include "formats/recording/recording_reader.h"

#include <stdlib.h>

#include "formats/doubts.h"
#include "formats/recording/recorded_columns.h"
#include "formats/recording/recording.h"
#include "formats/unprobed.h"
#include "query/complaint.h"

static uint64_t number_at(const uint8_t *bytes, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, bytes, size);
	return value;
}

bool recording_read_header(FILE *file, struct recording *recording)
{
	struct recording_header header;
	size_t got = fread(&header, 1, sizeof header, file);

	if (got < sizeof header.magic || memcmp(header.magic, RECORDING_MAGIC, sizeof header.magic) != 0)
		return complain(got ? "not a recording of probe record" : "the file is empty, or cannot be read");
	if (got < sizeof header)
		return complain("the recording is cut off within its header");
	if (!header.version || header.version > RECORDING_VERSION)
		return complain("the recording has format version %u, and this probe reads up to version %d",
				header.version, RECORDING_VERSION);
	if (!header.femtoseconds_per_tick)
		return complain("the recording's header is damaged: a tick has no length");
	for (size_t at = sizeof header; at < header.size && getc(file) != EOF;)
		at++;
	recording->replay.functions = &recording->functions;
	recording->bytes_read = MAX(header.size, sizeof header);
	recording->replay.builder.ends_are_implied = header.version == 1;
	recording->ns_per_tick = (double)header.femtoseconds_per_tick / 1e6;
	return true;
}

static struct recorded_lane *lane_of(struct recording *recording, uint32_t number)
{
	uint64_t *place = number < RECORDING_LANES ? hash_map_put(&recording->lane_places, number + 1) : NULL;
	struct recorded_lane fresh = {.thread.lane = number};

	if (place && !*place && vec_append(&recording->lanes, &fresh, sizeof fresh))
		*place = VEC_COUNT(&recording->lanes, struct recorded_lane);
	return place && *place ? VEC_AT(&recording->lanes, struct recorded_lane, *place - 1) : NULL;
}

static bool take_events(struct recording *recording, const uint8_t *at, const uint8_t *end)
{
	struct recorded_lane *lane = end - at >= 4 ? lane_of(recording, number_at(at, 4)) : NULL;

	return lane && lane_take_events(&recording->replay, lane, at + 4, end);
}

static bool take_function(struct recording *recording, const uint8_t *bytes, size_t size)
{
	const char *module = (const char *)bytes + 12, *name = size > 12 ? memchr(module, 0, size - 12) : NULL;
	size_t index = name ? number_at(bytes, 4) : RECORDING_FUNCTIONS,
	       needed = (index + 1) * sizeof(struct recorded_function);
	struct recorded_function *function;
	const char *aliases;

	if (!name || index >= RECORDING_FUNCTIONS || !memchr(name + 1, 0, (const char *)bytes + size - name - 1) ||
	    (needed > recording->functions.size &&
	     !vec_grow(&recording->functions, needed - recording->functions.size)))
		return false;
	function = recording_function(recording, index);
	if (function->module)
		return false;
	function->address = number_at(bytes + 4, 8);
	function->module = strndup(module, RECORDING_NAME_MAX);
	function->name = function->module ? strndup(name + 1, RECORDING_NAME_MAX) : NULL;
	aliases = strchr(name + 1, 0) + 1;
	if (aliases < (const char *)bytes + size && *aliases)
		function->aliases = strndup(aliases, (const char *)bytes + size - aliases);
	if (function->name && recording->excludes)
		function->is_excluded = recording->excludes(recording->replay.builder.context, function);
	return function->name;
}

static bool take_unprobed(struct recording *recording, const uint8_t *bytes, size_t size, bool is_whole)
{
	const char *program = (const char *)bytes + 4, *reason = size > 4 ? memchr(program, 0, size - 4) : NULL;

	return reason && !bytes[size - 1] && reason + 1 < (const char *)bytes + size &&
	       unprobed_add(&recording->unprobed, (pid_t)number_at(bytes, 4), program, reason + 1, is_whole);
}

static bool take_doubt(struct recording *recording, const uint8_t *bytes, size_t size)
{
	struct doubted entry;
	size_t strings = 0;
	bool is_excluded;
	char *copy;

	for (size_t i = 0; i < size; i++)
		strings += !bytes[i];
	copy = strings >= 3 ? malloc(size) : NULL;
	if (!copy)
		return false;
	entry.module = memcpy(copy, bytes, size);
	entry.name = strchr(entry.module, 0) + 1;
	entry.reason = strchr(entry.name, 0) + 1;
	is_excluded = recording->excludes &&
		      recording->excludes(recording->replay.builder.context,
					  &(struct recorded_function){.module = copy, .name = (char *)entry.name});
	if (!is_excluded && vec_append(&recording->doubts, &entry, sizeof entry))
		return true;
	free(copy);
	return is_excluded;
}

/* A block of an unknown type is left for the versions that know it. */
static bool take_block(struct recording *recording, uint32_t type, const uint8_t *bytes, size_t size)
{
	if (type == BLOCK_FUNCTION)
		return take_function(recording, bytes, size);
	if (type == BLOCK_UNPROBED || type == BLOCK_HAZARD)
		return take_unprobed(recording, bytes, size, type == BLOCK_HAZARD);
	if (type == BLOCK_DOUBT)
		return take_doubt(recording, bytes, size);
	if (type == BLOCK_EVENTS || type == BLOCK_MORE_EVENTS)
		return take_events(recording, bytes, bytes + size);
	if (type == BLOCK_COLUMNS)
		return columns_read(&recording->columns, bytes, size);
	recording->replay.sorts_events |=
		type == BLOCK_LATE_ENTRIES && recording->replay.builder.visitors.needs_nesting;
	if (type == BLOCK_FORGOTTEN && size >= 8) {
		recording->forgotten_calls = number_at(bytes, 8);
		recording->is_newest_only = true;
	}
	if (type == BLOCK_END && size >= 16) {
		recording->missed = number_at(bytes, 8);
		recording->dropped += number_at(bytes + 8, 8);
		recording->complete = true;
	}
	return type;
}

void recording_read(FILE *file, struct recording *recording)
{
	uint8_t *bytes = malloc(BLOCK_BYTES_MAX);
	struct block_header header;

	while (bytes && !recording->complete && fread(&header, sizeof header, 1, file) == 1 &&
	       header.size <= BLOCK_BYTES_MAX) {
		size_t got = fread(bytes, 1, header.size, file);

		if (!take_block(recording, header.type, bytes, got))
			break;
		recording->bytes_read += sizeof header + got;
		if (recording->progress)
			recording->progress(file, recording->bytes_read, false);
	}
	if (recording->progress)
		recording->progress(file, recording->bytes_read, true);
	VEC_EACH(&recording->lanes, struct recorded_lane, lane)
		lane_end_thread(&recording->replay, lane);
	recording->dropped += recording->replay.builder.dropped;
	free(bytes);
}

void recording_free(struct recording *recording)
{
	VEC_EACH(&recording->functions, struct recorded_function, function) {
		free(function->module);
		free(function->name);
		free(function->aliases);
	}
	vec_free(&recording->functions);
	vec_free(&recording->lanes);
	hash_map_free(&recording->lane_places);
	columns_free(&recording->columns);
	builder_free(&recording->replay.builder);
	vec_free(&recording->unprobed);
	VEC_EACH(&recording->doubts, struct doubted, entry)
		free((char *)entry->module);
	vec_free(&recording->doubts);
}
