/* Where a report goes. What a file held stays until there is something to report, so a mistake costs nothing. */
#pragma once

#include "formats/writer.h"
#include "query/options.h"

struct output {
	int fd;
	char *made; /* the file's path, if it is new and still unused */
	bool holds_old;
	char *replaced; /* the real path of a file that each report replaces, or NULL */
	char *draft;	/* the file that is to replace it */
};

/* The descriptor that we were given, and that a path means, or -1. */
int output_stream(const struct options *options, const char *path);

/* Opens `path`, and points `out` at it. "-" is standard output, and NULL the stream that the subcommand prints to. */
bool output_open(struct output *output, const struct options *options, const char *path, struct out *out);

/* Has each report replace a regular file at once, so that a reader never sees half of one. */
bool output_replace_each_time(struct output *output, const char *path);

/* For that, these go around each report. They set out->error if they fail, and the last file then stays. */
void output_start_draft(struct output *output, struct out *out);
void output_publish_draft(struct output *output, struct out *out);

/* Keeps what the file held, and writes after it. */
void output_append(struct output *output);

/* Does what the first write would. */
void output_begin(struct output *output);

/* Removes a new file that was never begun. */
void output_close(struct output *output);

struct out standard_error(void);
