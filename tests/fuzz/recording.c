/* Recordings. Every call that is entered must be left, and must last as long as its children. */
#include <stdlib.h>

#include "cli/recording.h"
#include "fuzz.h"

static long open_calls;

static void entered(struct recording *recording, const struct recorded_thread *thread, struct recorded_call *call,
		    const struct recorded_call *parent)
{
	open_calls += recording_function(recording, call->function)->name != NULL;
}

static void left(struct recording *recording, const struct recorded_thread *thread, const struct recorded_call *call,
		 uint64_t ticks)
{
	open_calls -= ticks >= call->children;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct recording recording;
	FILE *file = size ? fmemopen((void *)data, size, "r") : NULL;
	struct complaint complaint;

	if (!file)
		return 0;
	recording = (struct recording){.entered = entered, .left = left};
	if (recording_read_header(file, &recording, &complaint))
		recording_read(file, &recording);
	recording_free(&recording);
	fclose(file);
	if (open_calls)
		abort();
	return 0;
}
