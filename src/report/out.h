/* Builds output in memory, without stdio or the heap, since the shim reports from inside the program. */
#pragma once

#include "base/util.h"
#include "base/vec.h"

struct out {
	struct vec text;
	int (*descriptor)(void); /* asked before each write; with none, the text only collects */
	bool in_program;	 /* a failed write must send no signal */
	int error;		 /* the first errno */
};

void out_bytes(struct out *out, const void *bytes, size_t size);
void out_printf(struct out *out, const char *format, ...) PRINTF_LIKE(2);

enum escaping {
	AS_TEXT,   /* control characters and invalid UTF-8 become \n and \xff */
	AS_QUOTED, /* the same, as a C string */
	AS_JSON,   /* a JSON string's contents, in which an invalid byte reads \xff */
	AS_XML,
	AS_FRAME, /* text with no semicolon, for folded stacks */
};

void out_escaped(struct out *out, enum escaping how, const char *text, size_t size);
void out_name(struct out *out, enum escaping how, const char *name);

/* A function as a target, module:name, and as the members "module" and "name" of a JSON object. */
void out_function(struct out *out, const char *module, const char *name);
void out_json_names(struct out *out, const char *module, const char *name);

/* Three digits and a unit, right-aligned in `width`. */
void out_duration(struct out *out, int width, double ns);

/* Writes these bytes at once, past whatever has collected. */
void out_write(struct out *out, const void *bytes, size_t size);

/* Writes what has collected: always, or once that is a good deal. */
void out_flush(struct out *out);
void out_flush_if_full(struct out *out);
