/* Builds output in memory, and escapes the text that came from a probed program. */
#pragma once

#include "base/util.h"
#include "base/vec.h"

struct out {
	struct vec text;
	int (*descriptor)(void *context); /* asked before each write; with none, the text only collects */
	void *context;
	int error;	  /* the first errno */
	unsigned columns; /* of the terminal that drawings must fit, or 0 */
};

/* Makes room for so many more bytes, or notes the error. */
bool out_grow(struct out *out, size_t size);

/* Where up to `size` bytes can be written, or NULL. out_written() then says where they ended. */
static inline char *out_room(struct out *out, size_t size)
{
	if (__builtin_expect(out->text.capacity - out->text.size <= size, 0) && !out_grow(out, size))
		return NULL;
	return (char *)out->text.data + out->text.size;
}

static inline void out_written(struct out *out, const char *end)
{
	out->text.size = end - (char *)out->text.data;
}

static ALWAYS_INLINE void out_bytes(struct out *out, const void *bytes, size_t size)
{
	char *room = size ? out_room(out, size) : NULL;

	if (room)
		out_written(out, (char *)memcpy(room, bytes, size) + size);
}

static ALWAYS_INLINE void out_text(struct out *out, const char *text)
{
	out_bytes(out, text, strlen(text));
}

/* These two are for lines that come by the million. The second is decimal, right-aligned, and adds one more character.
 */
void out_number(struct out *out, uint64_t number, unsigned base);
void out_padded_number(struct out *out, uint64_t number, size_t width, char padding, char after);

void out_printf(struct out *out, const char *format, ...) PRINTF_LIKE(2);

/* The ending of a noun that follows this number. */
static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

enum escaping {
	AS_TEXT,   /* control characters and invalid UTF-8 become \n and \xff */
	AS_LINES,  /* the same, but newlines and tabs stay */
	AS_QUOTED, /* like text, as a C string */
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
