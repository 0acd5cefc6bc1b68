/*
 * Go's table of functions, .gopclntab. The runtime needs it, so it is there in a stripped program too. Its bytes are
 * untrusted. Reading it allocates nothing, and is safe at a hit.
 */
#pragma once

#include "core/elf/cursor.h"

struct go_table {
	struct bytes names, units, files, values, functions;
	struct bytes data;		  /* what the functions' funcdata lie in */
	uintptr_t header, text, text_end; /* as the module is loaded */
	uintptr_t types, types_end;	  /* what holds the descriptions of its types */
	uint32_t count;			  /* of functions; 0 if there is no table */
	uint8_t release;		  /* N of Go 1.N */
	uint8_t quantum;		  /* the unit of an instruction's length */
	uint8_t wrapper_id;
	bool has_first_lines; /* the format of Go 1.20 on */
};

enum go_function_flag {
	GO_TOP_FRAME = 1, /* a stack ends here */
	GO_WRITES_SP = 2, /* it changes the stack pointer in a way that GO_FRAME_SIZE does not show */
	GO_ASSEMBLY = 4,
};

struct go_function {
	uintptr_t start, end; /* without the padding */
	const char *name;
	int32_t args_size;     /* of what the caller reserves on the stack; negative if unknown */
	uint32_t defer_return; /* the offset at which it goes on after recover(), or 0 */
	uint32_t first_line;   /* of its declaration; 0 in Go 1.19 */
	uint8_t flags;
	bool is_wrapper; /* the compiler made it, to pass a call on */
	struct bytes record;
};

/* Returns the size of the header that these bytes start with, or 0 if it is of no known format. */
size_t go_header_size(struct bytes header);

/* `header` reaches to the end of its segment. The caller sets what that does not tell. */
bool go_table_open(struct bytes header, uintptr_t text, struct go_table *table);

static inline bool go_table_holds(const struct go_table *table, uintptr_t address)
{
	return address - table->text < table->text_end - table->text;
}

/* Both return false for what the linker has listed but is no Go code, such as a C function. */
bool go_function_get(const struct go_table *table, uint32_t index, struct go_function *function);
bool go_function_at(const struct go_table *table, uintptr_t address, struct go_function *function);

/* What the table says of each instruction. */
enum go_value {
	GO_FRAME_SIZE, /* how far the stack pointer is below where it was at the entry */
	GO_FILE,
	GO_LINE,
	GO_UNSAFE_POINT, /* -1 where the runtime may preempt */
	GO_STACK_MAP,
	GO_INLINED, /* the innermost inlined call that it belongs to, or -1 */
};

/* Instructions that have one value. */
struct go_run {
	uintptr_t start, end;
	int32_t value;

	struct cursor cursor;
	uintptr_t first, limit;
	uint8_t quantum;
};

/* The place before a function's first run. */
struct go_run go_runs(const struct go_table *table, const struct go_function *function, enum go_value kind);
bool go_next_run(struct go_run *run);

/* Returns -1 if there is none. */
int32_t go_value_at(const struct go_table *table, const struct go_function *function, enum go_value kind,
		    uintptr_t address);

/* For a value of GO_FILE. Returns "" if there is none. */
const char *go_file_name(const struct go_table *table, const struct go_function *function, int32_t file);

struct go_inlined {
	const char *name;
	uintptr_t mark; /* an instruction of the caller's that has the call's line */
	bool is_wrapper;
};

/* For a value of GO_INLINED. */
bool go_inlined_get(const struct go_table *table, const struct go_function *function, int32_t index,
		    struct go_inlined *inlined);

#define GO_WORDS_MAX 10

/* The scalars that a function's first parameters are made of, as a traceback prints them. It does not say which are
 * floats. */
struct go_words {
	size_t count;
	struct go_word {
		uint8_t offset, size; /* in the space that the caller reserves */
		uint8_t parameter;
		bool is_part; /* of a string, a struct or the like */
	} words[GO_WORDS_MAX];
	bool is_cut;
};

/* Returns false if the table does not say, as for a function that has no parameters. */
bool go_parameter_words(const struct go_table *table, const struct go_function *function, struct go_words *words);
