/* Writes to code. Execute permission is never dropped, and no page is left writable that was not. */
#pragma once

#include <stdint.h>

#include "base/vec.h"

struct edits {
	struct vec list;
	struct vec bytes;
	bool live; /* threads may be running these bytes, so each edit must be seen whole or not at all */
};

/* Notes that these bytes are to stand at `address`, unless they do already. Returns false when memory is out. */
bool edits_add(struct edits *edits, uintptr_t address, const uint8_t *bytes, size_t size);

/*
 * Makes all the edits or none, and synchronises the threads. They then hold the old bytes, so a second call undoes it.
 */
int edits_apply(struct edits *edits);

void edits_free(struct edits *edits);

/* Before the first edit of code that the program has generated. Its protection takes longer to find out. */
void text_expect_generated(void);

/* Between these two, code that was made writable stays so. That is for a time when none of the program's code runs. */
void text_hold_open(void);
void text_close(void);

/* Leaves it to text_close() to take write access from this code. Returns false if it will not. */
bool text_close_later(uintptr_t start, size_t size);

/* Whether the kernel lets this byte be written at all. */
bool text_is_writable(uintptr_t address);

/* Whether a changed copy may take the place of this page. */
bool text_is_replaceable(uintptr_t address);
