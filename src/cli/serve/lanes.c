#include "cli/serve/lanes.h"

#include "cli/serve/reports.h"
#include "cli/serve/session.h"
#include "core/hit/doubts.h"
#include "formats/unprobed.h"
#include "report/views/reporter.h"
#include "session/process_id.h"

#define OBJECTS_MAX (1 << 22) /* in a channel's two lists */
#define PUSH_TRIES 1000

struct losses losses;

/* A list grows at its front, so the walk ends at the first entry that is known. That ends a cycle too. */
static void *unseen(struct program *program, shared_offset offset, size_t size)
{
	void *object = program->seen.count < OBJECTS_MAX ? channel_at(&program->channel, offset, size) : NULL;
	uint64_t *seen = object ? hash_map_put(&program->seen, offset) : NULL;

	return seen && !(*seen)++ ? object : NULL;
}

void note_unprobed(struct process_id process, const char *program, const char *reason, bool is_whole)
{
	struct report *report = report_of(process);
	pid_t pid = process_locate(process);

	if (!report ||
	    !unprobed_add(&report->reporter.unprobed, pid > 0 ? pid : (pid_t)process.pid, program, reason, is_whole))
		losses.dropped++;
}

static void note_doubt(struct listed_function *function, enum hook_doubt doubt)
{
	STORE(function->doubt, doubt == DOUBT_TWINS && LOAD(function->is_beside_ocaml)
				       ? "a call began where another had not ended; OCaml's exceptions leave calls "
					 "unseen, and those have no time or result"
				       : doubt_text(doubt));
}

static void take_notes(struct program *program)
{
	const struct unprobed_note *shared;

	for (shared_offset at = LOAD(program->channel.header->notes); (shared = unseen(program, at, sizeof *shared));) {
		struct unprobed_note note = *shared;

		note.program[sizeof note.program - 1] = note.reason[sizeof note.reason - 1] = 0;
		if (!note.doubt)
			note_unprobed(note.process, note.program, note.reason, note.is_whole);
		/* What has happened replaces what only might. */
		else if (doubt_text(note.doubt) && note.function < LOAD(session.catalog.function_count))
			note_doubt(&session.catalog.functions[note.function], note.doubt);
		at = note.next;
	}
}

void lanes_discover(struct program *program)
{
	struct channel_header *header = program->channel.header;
	struct lane *lane;

	for (shared_offset at = LOAD(header->lanes); (lane = unseen(program, at, sizeof *lane)); at = LOAD(lane->next))
		if (!vec_append(&program->lanes, &(struct lane_reader){&program->channel, lane, at},
				sizeof(struct lane_reader)))
			losses.dropped++;
	VEC_EACH(&program->lanes, struct lane_reader, reader) {
		if (reader->reporter || LOAD(reader->lane->state) == LANE_FREE)
			continue;
		reader->owner = reader->lane->owner;
		reader->reporter = (struct reporter *)report_of(reader->owner);
	}
	take_notes(program);
	losses.missed += __atomic_exchange_n(&header->missed, 0, __ATOMIC_RELAXED);
	losses.dropped += __atomic_exchange_n(&header->dropped, 0, __ATOMIC_RELAXED);
}

void lane_recycle(struct program *program, struct lane_reader *reader)
{
	struct channel_header *header = program->channel.header;
	uint64_t first = LOAD(header->free_lanes);

	reporter_end_lane(reader);
	vec_free(&reader->open);
	reader->reporter = NULL;
	STORE(reader->lane->state, LANE_FREE);
	for (int tries = 0; tries < PUSH_TRIES; tries++) {
		STORE(reader->lane->next_free, (shared_offset)first);
		if (SWAP_IF(header->free_lanes, &first, ((first >> 32) + 1) << 32 | reader->offset))
			break;
	}
}
