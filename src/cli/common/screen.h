/* Fits a report to a terminal, and keeps a live one in place. */
#pragma once

#include <sys/ioctl.h>

#include "formats/writer.h"

/* Returns false unless that is a terminal that can move its cursor. */
bool screen_size(int fd, struct winsize *size);

/*
 * Draws the text below the cursor, cut to the screen, and puts the cursor back. So what the program prints meanwhile
 * is never erased.
 */
void screen_draw_live(struct out *out, const struct vec *text, struct winsize size);

/* Prints the text for good, with long lines folded. */
void screen_print(struct out *out, const struct vec *text, struct winsize size);

/* Takes a live table away. */
#define SCREEN_ERASE_BELOW "\033[J"
