#include "core/process/error.h"

#include <probe.h>
#include <stdarg.h>
#include <stdio.h>

#ifdef AGENT
static char message[MESSAGE_SIZE]; /* only operations fail there, one at a time */
#else
static THREAD_LOCAL char message[MESSAGE_SIZE];
#endif

int fail(int error, const char *format, ...)
{
	va_list args;

	probe_mute();
	va_start(args, format);
	vsnprintf(message, sizeof message, format, args);
	va_end(args);
	probe_unmute();
	return -error;
}

void fail_more(const char *format, ...)
{
	size_t used = strlen(message);
	va_list args;

	va_start(args, format);
	vsnprintf(message + used, sizeof message - used, format, args);
	va_end(args);
}

int out_of_memory(void)
{
	return fail(ENOMEM, "out of memory");
}

const char *probe_last_error(void)
{
	return message;
}
