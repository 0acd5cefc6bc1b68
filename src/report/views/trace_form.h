/* What all of a function's lines in a trace have in common, worked out once. One thread at a time may be here. */
#pragma once

#include "formats/writer.h"
#include "session/catalog.h"

#define LABEL_SHORT 32

/* A piece of the form's text. */
struct label {
	uint32_t at, size;
};

/* The first two are the usual ones: a decimal integer, and a string in quotes. */
enum column_shape { SHAPE_NUMBER, SHAPE_STRING, SHAPE_OTHER };

struct line_form {
	const struct compiled *compiled;
	const char *text;      /* escaped, with LABEL_SHORT bytes to spare */
	size_t argument_count; /* the columns before the result's */
	bool has_dropped;      /* one of its columns is */
	struct label head;     /* names the function, and opens the arguments */
	struct column_form {
		struct label label; /* what goes before its value */
		enum column_shape shape;
	} columns[];
};

/* It lasts for good. Returns NULL if memory is out. */
const struct line_form *line_form(const struct catalog *catalog, uint32_t function, uint32_t question, bool json);

static inline void out_label(struct out *out, const struct line_form *form, struct label label)
{
	char *room = label.size <= LABEL_SHORT ? out_room(out, LABEL_SHORT) : NULL;

	if (room)
		out_written(out, (char *)memcpy(room, form->text + label.at, LABEL_SHORT) + label.size);
	else
		out_bytes(out, form->text + label.at, label.size);
}
