/* Where the agent finds what it needs of a thread, counting from the thread pointer. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct thread_layout {
	ptrdiff_t word;		/* which leads to the thread's block */
	ptrdiff_t error_number; /* the program's errno, or else something that may be read and written back */
	ptrdiff_t tid;		/* libc's copy of the thread's id, or 0 if we have to keep our own */
};

extern struct thread_layout thread_layout;

/* `has_started` is whether the calling thread has libc's thread pointer. Returns NULL, or why the agent cannot work. */
const char *thread_layout_find(bool has_started);
