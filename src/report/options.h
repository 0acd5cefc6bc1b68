/* The words of the command line, which the shim takes in PROBE too. */
#pragma once

#include "base/vec.h"
#include "report/spec.h"

#define TARGETS_MAX 16384
#define FAILURE 125 /* the exit status when we fail, and not the program */

enum mode { COUNT, LATENCY, TRACE, STACKS, RECORD, INJECT, LOAD, LIST, REPORT, MODES };
enum format { FORMAT_TEXT, FORMAT_JSON, FORMAT_FOLDED, FORMAT_SVG, FORMAT_CHROME, FORMAT_TREE, FORMAT_TABLE, FORMATS };

extern const char *const mode_names[MODES];

struct injection {
	bool returns, from_then_on;
	uint64_t value, when, seed, delay_ns;
	double chance; /* 0 for always */
	int error_number;
};

struct options {
	enum mode mode;
	enum format format;
	struct vec specs;    /* of struct spec */
	struct vec excludes; /* of struct target */
	const char *filter, *output;
	char *file; /* the handlers to load, or the recording to read */
	bool trap, wait, help;
	uint64_t top, pid, duration_ns, interval_ns;
	struct injection injection;
	char **command;

	/* What the shim needs of all this, as words that each end with a NUL and depend on no file or directory. */
	struct vec words;
};

/* The words must outlive the options, which are to be freed even if this fails. */
bool options_parse(char **words, struct options *options, struct complaint *complaint);
void options_free(struct options *options);

static inline size_t options_spec_count(const struct options *options)
{
	return VEC_COUNT(&options->specs, struct spec);
}

/* In words.c. Lists the words of a NUL-separated block, as char * with a final NULL. */
bool words_list(char *block, size_t size, struct vec *words);

/* Splits text in place as a shell would, with no expansion. */
bool words_split(char *text, struct vec *words, struct complaint *complaint);

/* Reads a file of targets, as people save it, into NUL-separated lines. A line with no target is left empty. */
bool words_read_lines(const char *path, struct vec *lines, struct complaint *complaint);
