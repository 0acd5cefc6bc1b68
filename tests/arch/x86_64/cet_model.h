/* A model of a shadow stack and of landing pads, for a processor that has neither. */
#pragma once

#include <stddef.h>

struct model_outcome {
	size_t returns, landings, unstacked;
	const char *fault; /* what the processor would have refused, or NULL */
	void *at;
};

/* Steps a forked child through `work`, which returns whether it went well. */
struct model_outcome run_in_model(bool (*work)(void));
