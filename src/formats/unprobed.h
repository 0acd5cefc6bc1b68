/* The processes that a report leaves out, wholly or in part, or that the probes may have harmed, and why. */
#pragma once

#include <sys/types.h>

#include "formats/writer.h"

struct unprobed {
	pid_t pid;
	char program[256], reason[256];
	bool is_whole; /* nothing is left out: it is a hazard to the program */
};

/* Adds to a list of them. Returns false if memory is out. */
bool unprobed_add(struct vec *list, pid_t pid, const char *program, const char *reason, bool is_whole);

/* How many are not whole. */
size_t unprobed_count(const struct vec *list);

/* As the members "unprobed" and "hazards" of a JSON object, after a comma; and as text, with like ones together. */
void unprobed_json(const struct vec *list, struct out *out);
void unprobed_text(const struct vec *list, struct out *out);
