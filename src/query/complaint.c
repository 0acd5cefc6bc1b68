#include "query/complaint.h"

#include <stdarg.h>
#include <stdio.h>

#define CONTEXT 60 /* how much of a long text is shown on each side of the fault */

static __thread char message[COMPLAINT_SIZE];

void keep_complaint(const char *format, ...)
{
	char text[COMPLAINT_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	memcpy(message, text, sizeof message);
}

const char *last_complaint(void)
{
	return message;
}

bool complain_at(const char *text, size_t at, const char *why)
{
	size_t from = at > 2 * CONTEXT ? at - CONTEXT : 0;
	char shown[3 * CONTEXT + 1] = "";
	int column = 0;

	for (size_t i = 0; i < sizeof shown - 1 && text[from + i]; i++) {
		shown[i] = text[from + i];
		if ((unsigned char)shown[i] < ' ')
			shown[i] = ' ';
		column += from + i < at && (shown[i] & 0xc0) != 0x80;
	}
	return complain("%s\n  %s\n  %*s^", why, shown, column, "");
}
