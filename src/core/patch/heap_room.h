/* How much address space above the program break is left for the heap. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define HEAP_ROOM (256UL << 20) /* where there is a choice */

/*
 * malloc goes on with mmap() when the break cannot move. Code that moves the break itself may have no other way, so
 * then all the space that it could grow into stays free.
 */
bool heap_needs_all_room(void);

/* Where the room ends. With `pressed`, there is no choice. */
uintptr_t heap_room_end(uintptr_t heap, bool pressed);

/* To be told of each mapping that we make for code. */
void heap_note_code(uintptr_t address);

/* Whether code of ours keeps the break from moving there. It is fit for a hit. */
bool heap_is_blocked(uintptr_t end);

/* Whether a module after this serial moves the break, and came too late for its way to be left free. */
bool heap_lacks_room(uint64_t since);
