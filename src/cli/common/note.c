#include "cli/common/note.h"

#include <stdarg.h>
#include <stdio.h>

#include "cli/common/output.h"
#include "query/complaint.h"

void note(const char *format, ...)
{
	struct out out = standard_error();
	char text[COMPLAINT_SIZE];
	va_list args;

	out_printf(&out, "probe: ");
	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	out_name(&out, AS_LINES, text);
	out_printf(&out, "\n");
	out_flush(&out);
	vec_free(&out.text);
}
