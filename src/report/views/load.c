#include "report/views/load.h"

static void take(struct reporter *reporter, struct lane_reader *reader)
{
	(void)reader;
	out_escaped(&reporter->out, AS_LINES, reporter->taken.data, reporter->taken.size);
	out_flush(&reporter->out);
}

const struct view load_view = {.take = take};
