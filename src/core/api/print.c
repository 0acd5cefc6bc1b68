/* probe_print(). */
#include <probe.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/print_sink.h"
#include "base/vec.h"
#include "core/process/error.h"

PROBE_API print_sink *sink __asm__(PRINT_SINK_NAME);

static int deliver(const char *text, size_t size)
{
	print_sink *take = LOAD(sink);

	if (take && take(text, size))
		return 0;
	for (size_t at = 0; at < size;) {
		ssize_t written = write(STDERR_FILENO, text + at, size - at);

		if (written < 0 && errno != EINTR)
			return fail(errno, "cannot write to standard error");
		at += MAX(written, 0);
	}
	return 0;
}

int probe_print(const char *format, ...)
{
	struct vec text = {0};
	int saved_errno, size, error;
	va_list args, again;

	if (!format)
		return fail(EINVAL, "the format is NULL");
	probe_mute();
	saved_errno = errno;
	va_start(args, format);
	va_copy(again, args);
	size = vsnprintf(NULL, 0, format, args);
	errno = saved_errno;
	if (size >= 0 && vec_grow(&text, size + 1))
		error = deliver(text.data, vsnprintf(text.data, text.size, format, again));
	else
		error = out_of_memory();
	va_end(again);
	va_end(args);
	vec_free(&text);
	errno = saved_errno;
	probe_unmute();
	return error;
}
